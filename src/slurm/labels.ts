// What Slurm keeps of a job and xce has no field for. It is stored in the job's labels.

/** The options whose values are only kept and shown, each under its own name. */
export const noteOptions = ['account', 'comment', 'qos', 'wckey'] as const;

export const labelNames = {
  tasks: 'slurm.ntasks',
  cpusPerTask: 'slurm.cpus-per-task',
  /** In MiB. */
  memoryPerCpu: 'slurm.mem-per-cpu',
  script: 'slurm.script',
} as const;

export const defaultQos = 'normal';
export const defaultPartition = 'default';
