/** Linux's signals that a user may send to a job. */
export const signalNames = [
  'SIGHUP',
  'SIGINT',
  'SIGQUIT',
  'SIGILL',
  'SIGTRAP',
  'SIGABRT',
  'SIGBUS',
  'SIGFPE',
  'SIGKILL',
  'SIGUSR1',
  'SIGSEGV',
  'SIGUSR2',
  'SIGPIPE',
  'SIGALRM',
  'SIGTERM',
  'SIGSTKFLT',
  'SIGCHLD',
  'SIGCONT',
  'SIGSTOP',
  'SIGTSTP',
  'SIGTTIN',
  'SIGTTOU',
  'SIGURG',
  'SIGXCPU',
  'SIGXFSZ',
  'SIGVTALRM',
  'SIGPROF',
  'SIGWINCH',
  'SIGIO',
  'SIGPWR',
  'SIGSYS',
] as const;

export type SignalName = (typeof signalNames)[number];

/** Reads `USR1`, `sigusr1` or `10`. */
export function parseSignal(text: string): SignalName | undefined {
  const name = text.trim().toUpperCase();
  return /^\d+$/.test(name)
    ? signalNames[Number(name) - 1]
    : signalNames.find((known) => known === name || known === `SIG${name}`);
}

/** Who gets a signal: the whole job, just its command, or just the first process of each rank. */
export const signalTargets = ['job', 'command', 'ranks'] as const;

export type SignalTarget = (typeof signalTargets)[number];

export interface Signal {
  readonly signal: SignalName;
  readonly to?: SignalTarget;
}
