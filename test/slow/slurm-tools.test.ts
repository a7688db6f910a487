// Real tools over xce's Slurm commands, each through the loss of the leader. Needs Snakemake 7, MPICH with its compiler,
// and a Python with submitit and dask-jobqueue, which is TEST_PYTHON or else the one that .ci/run installs.
import assert from 'node:assert/strict';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { linesOf } from '../process/witness.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { gate, SlurmShell } from '../support/slurm.js';
import { suite, type TestContext } from '../support/suite.js';

const python = process.env.TEST_PYTHON ?? join(projectRoot, '.build/python/bin/python');
const timeoutMs = 400_000;

interface Trial {
  readonly files: Record<string, string>;
  readonly command: string;
  /** How many lines the file `runs` has when the leader is killed. The file `go` appears after that. */
  readonly runsAtKill: number;
}

async function throughLeaderKill(context: TestContext, { files, command, runsAtKill }: Trial) {
  const cluster = await ProcessCluster.start(context, { workers: 2, workerFlags: ['--memory', '4G'] });
  const shell = await SlurmShell.open(cluster);
  for (const [name, text] of Object.entries(files)) shell.write(name, text);
  const tool = shell.start(command, { USER: userInfo().username });
  const runs = () => linesOf(shell.path('runs')).sort();
  await eventually('the first runs', () => tool.code !== undefined || runs().length >= runsAtKill, timeoutMs / 2);
  assert.equal(tool.code, undefined, tool.stdout + tool.stderr);
  await cluster.kill(await cluster.leader());
  shell.write('go', '');
  assert.equal((await tool.ended).code, 0, tool.stdout + tool.stderr);
  return { shell, runs: runs(), stdout: tool.stdout };
}

const pythonWitness = `
import os, time

def witness(line):
    with open("runs", "a") as runs:
        runs.write(f"{line}\\n")
    while not os.path.exists("go"):
        time.sleep(0.05)
`;

const submititProgram = `${pythonWitness}
import subprocess, submitit

def square(number):
    witness(f"square {number}")
    return number * number

def rank():
    job = submitit.JobEnvironment()
    witness(f"rank {job.global_rank}")
    return job.global_rank, job.node, len(job.hostnames)

class Training:
    def __call__(self, epoch):
        witness(f"epoch {epoch}")
        if epoch == 0:
            subprocess.run(["scancel", "--signal=USR2", os.environ["SLURM_JOB_ID"]], check=True)
            time.sleep(600)
        return epoch

    def checkpoint(self, epoch):
        return submitit.helpers.DelayedSubmission(self, epoch + 1)

def executor(**parameters):
    made = submitit.AutoExecutor(folder="logs", cluster="slurm")
    made.update_parameters(timeout_min=20, **parameters)
    return made

gang = executor(nodes=2).submit(rank)
squares = executor(slurm_array_parallelism=1).map_array(square, [2, 3])
training = executor().submit(Training(), 0)
print([job.result() for job in squares], gang.results(), training.result())
`;

const daskProgram = `${pythonWitness}
from dask_jobqueue import SLURMCluster
from distributed import Client

def square(number):
    witness(f"square {number}")
    return number * number

if __name__ == "__main__":
    with SLURMCluster(
        cores=1, memory="1GB", local_directory=".", log_directory="logs",
        job_script_prologue=["echo worker >> runs"],
        worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    ) as cluster, Client(cluster) as client:
        cluster.scale(jobs=1)
        first = client.submit(square, 2).result()
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        print(first, client.submit(square, 3).result())
`;

const snakefile = `
rule both:
    input: "1.part", "2.part"
    output: "both"
    threads: 2
    shell: "echo both $SLURM_CPUS_PER_TASK >> runs; cat {input} > {output}"

rule part:
    output: "{number}.part"
    shell: "echo part {wildcards.number} >> runs; ${gate}; echo {wildcards.number} > {output}"
`;

const allReduce = `
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
  int rank, sum;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  FILE *runs = fopen("runs", "a");
  fprintf(runs, "%d %s\\n", rank, words[1]);
  fclose(runs);
  while (access("go", F_OK) != 0) usleep(50000);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("sum %d\\n", sum);
  return MPI_Finalize();
}
`;

suite("tools that call Slurm's commands", (test) => {
  test(
    'submitit runs an array, a job on two workers, and a job that checkpoints',
    async (context) => {
      const trial = { files: { 'main.py': submititProgram }, command: `exec ${python} main.py`, runsAtKill: 4 };
      const { runs, stdout } = await throughLeaderKill(context, trial);
      assert.equal(stdout, '[4, 9] [(0, 0, 2), (1, 1, 2)] 1\n');
      assert.deepEqual(runs, ['epoch 0', 'epoch 1', 'rank 0', 'rank 1', 'square 2', 'square 3']);
    },
    { timeoutMs },
  );

  test(
    'dask-jobqueue scales up, computes and cancels its workers',
    async (context) => {
      const trial = { files: { 'main.py': daskProgram }, command: `exec ${python} main.py`, runsAtKill: 2 };
      const { shell, runs, stdout } = await throughLeaderKill(context, trial);
      assert.equal(stdout, '4 9\n');
      assert.deepEqual(runs, ['square 2', 'square 3', 'worker', 'worker']);
      await shell.until('squeue -h', '');
    },
    { timeoutMs },
  );

  test(
    'Snakemake runs a workflow with --slurm',
    async (context) => {
      const command = 'exec snakemake --slurm --jobs 2 --default-resources mem_mb=500 runtime=10';
      const { shell, runs } = await throughLeaderKill(context, {
        files: { Snakefile: snakefile },
        command,
        runsAtKill: 2,
      });
      assert.equal(shell.read('both'), '1\n2\n');
      assert.deepEqual(runs, ['both 2', 'part 1', 'part 2']);
    },
    { timeoutMs },
  );

  test(
    "MPICH's mpiexec finds two workers, and its ranks reduce across them",
    async (context) => {
      const files = {
        'sum.c': allReduce,
        // MPICH gives every rank the script's variables. Those of its parent say where it really is.
        'rank.sh': 'exec ./sum $(grep -z ^SLURMD_NODENAME= /proc/$PPID/environ | tr -d "\\0" | cut -d= -f2)\n',
        'job.sh': '#!/bin/sh\n#SBATCH -N 2 --ntasks-per-node 2 -o out\nmpiexec.mpich -localhost 127.0.0.1 sh rank.sh\n',
      };
      const command = 'mpicc.mpich sum.c -o sum && sbatch --wait job.sh || ! cat out';
      const { shell, runs } = await throughLeaderKill(context, { files, command, runsAtKill: 4 });
      assert.deepEqual(runs, ['0 w1', '1 w1', '2 w2', '3 w2']);
      assert.deepEqual(
        linesOf(shell.path('out')).filter((line) => line.startsWith('sum')),
        Array(4).fill('sum 6'),
      );
    },
    { timeoutMs },
  );
});
