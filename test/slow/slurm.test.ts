import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { commands } from '../../src/slurm/main.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { install } from '../support/installed.js';
import { ProcessCluster, Sandbox } from '../support/process-cluster.js';
import { gate, SlurmShell } from '../support/slurm.js';
import { suite } from '../support/suite.js';
import { clusterSuite } from '../process/cluster-suite.js';
import { linesOf } from '../process/witness.js';

const user = userInfo().username;
const workerFlags = ['--memory', '4G', '--gpus', 'a100:2', '--label', 'fast'];

clusterSuite("Slurm's commands", { size: 1, workers: 2, workerFlags }, (test) => {
  test('a script gets its directives, arguments, variables and files', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    shell.write(
      'job.sh',
      `#!/bin/bash
#SBATCH -J "from script" --time=0:90 # two minutes
#SBATCH -n 2 -c2 --mem-per-cpu 100M --gres=gpu:a100:1 -C fast -A lab
#SBATCH --out logs/%u/%x-%j-\${ID}.out -e %J.err
#PBS -M kim@example.org
module "$@"; echo oops >&2
env | grep ^SLURM_ | sort > variables
exit 3`,
    );
    const { code, stdout } = await shell.run(
      'module() { echo "got $*"; }; export -f module; sbatch -W job.sh -x "a b"',
      {
        SBATCH_JOB_NAME: 'run',
        SLURM_ARRAY_TASK_ID: '9',
      },
    );
    const id = /^Submitted batch job (\d+)\n$/.exec(stdout)![1]!;
    assert.equal(code, 3);
    assert.deepEqual(
      [shell.read(`logs/${user}/run-${id}-\${ID}.out`), shell.read(`${id}.err`)],
      ['got -x a b\n', 'oops\n'],
    );
    const variables = Object.fromEntries(linesOf(shell.path('variables')).map((line) => line.slice(6).split('=')));
    const { JOB_ID, NTASKS, CPUS_PER_TASK, CPUS_ON_NODE, MEM_PER_CPU, JOB_ACCOUNT, GPUS_ON_NODE, SUBMIT_DIR } =
      variables;
    assert.deepEqual(
      [JOB_ID, NTASKS, CPUS_PER_TASK, CPUS_ON_NODE, MEM_PER_CPU, JOB_ACCOUNT, GPUS_ON_NODE, SUBMIT_DIR],
      [id, '2', '2', '4', '100', 'lab', '1', shell.folder],
    );
    assert.deepEqual([variables.ARRAY_TASK_ID, variables.RESTART_COUNT], [undefined, undefined]);
    const job = JSON.parse(await cluster.output('show', '--json', id));
    assert.deepEqual(
      [job.cpus, job.memoryBytes, job.timeLimitMs, job.labels.account],
      [4, 400 * 2 ** 20, 120_000, 'lab'],
    );
    assert.deepEqual(await shell.lines(`sacct -nP -j ${id} -o JobID,State,ExitCode,AllocTRES`), [
      `${id}|FAILED|3:0|billing=4,cpu=4,gres/gpu=1,mem=400M,node=1`,
      `${id}.batch|FAILED|3:0|billing=4,cpu=4,gres/gpu=1,mem=400M,node=1`,
    ]);
  });

  test('an array has a number for each task, and its waiting tasks share a row', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const script = `echo $SLURM_JOB_ID > $SLURM_ARRAY_TASK_ID.id; ${gate}; exit $SLURM_ARRAY_TASK_ID`;
    const sbatch = shell.start(`sbatch --parsable -W -a 0-2,2,7%1 --wrap '${script}'`);
    const [, id] = await sbatch.printed(/^(\d+)\n/);
    await shell.until(`squeue -hj ${id} -o '%i %t %r'`, `${id}_[1-2,7%1] PD JobArrayTaskLimit\n${id}_0 R None`);
    await shell.output(`scancel ${id}_[2]`);
    assert.deepEqual(await shell.lines(`squeue -hr -j ${id} -o %K -S i`), ['0', '1', '7']);
    shell.write('go', '');
    assert.equal((await sbatch.ended).code, 7);
    const numbers = [0, 1, 7].map((index) => shell.read(`${index}.id`).trim());
    assert.equal(new Set(numbers).size, 3);
    assert.deepEqual(await shell.lines(`sacct -nPX -o JobID,JobIDRaw,State -j ${numbers.join()}`), [
      `${id}_0|${numbers[0]}|COMPLETED`,
      `${id}_1|${numbers[1]}|FAILED`,
      `${id}_7|${numbers[2]}|FAILED`,
    ]);
    assert.ok(existsSync(shell.path(`slurm-${id}_7.out`)));

    const large = await shell.output('sbatch --parsable -H -a 1-900000 --wrap true');
    assert.equal(await shell.output(`squeue -hj ${large} -o %i`), `${large}_[1-900000]`);
    assert.match((await shell.run(`scontrol release ${large}_2`)).stderr, /held with its whole array/);
    await shell.output(`scancel ${large}`);
  });

  test('jobs are filtered, changed and cancelled, whichever way they were submitted', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const native = (await cluster.output('submit', '-q', '--hold', '--name', 'pair', '--', 'true')).trim();
    const id = await shell.output(`sbatch --parsable -J pair -d afterok:${native} --comment 'a\tb' -t 5 --wrap true`);
    const list = `squeue -h -u ${user} -n pair -S i -o '%i|%u|%r|%l|%k'`;
    assert.deepEqual(await shell.lines(list), [
      `${native}|${user}|JobHeldUser|UNLIMITED|(null)`,
      `${id}|${user}|Dependency|5:00|a\\tb`,
    ]);
    await shell.output(`scontrol update JobId=${id} TimeLimit+=1:00:00 comment=new Account=lab MinMemoryNode=1G`);
    assert.match(
      await shell.output(`scontrol -o show job ${id}`),
      /Account=lab .* TimeLimit=01:05:00 .* MinMemoryNode=1G .* Comment=new /,
    );
    await shell.output('scancel --name pair --account lab');
    await shell.output(`scontrol release ${native}`);
    await shell.until(`squeue -h -t all -n pair -S i -o %T`, 'COMPLETED\nCANCELLED');
    assert.equal(await shell.output(`squeue -h -j ${id}`), '');
  });

  test('srun numbers tasks across workers, and exits with the highest code', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    shell.write(
      'job.sh',
      `#!/bin/bash
#SBATCH -n 6 --gpus-per-node 2 -o out
echo $SLURM_TASKS_PER_NODE $(scontrol show hostnames)
srun -l sh -c 'echo $SLURM_STEP_ID $SLURM_NODEID $SLURM_LOCALID' | sort
srun -w w2 -n2 --gpus-per-task 1 -o rank%t sh -c 'echo $SLURMD_NODENAME $SLURM_NODEID $CUDA_VISIBLE_DEVICES'
echo in | srun -n2 -o shared cat
srun -n3 sh -c 'exit $SLURM_PROCID' 2>/dev/null; echo $?
srun -n1 missing 2>/dev/null; echo $?
printf '1 echo one %%t\\n* echo "other %%o"\\n' > programs; srun -n3 -l --multi-prog programs last | sort
srun -n4 -m cyclic sh -c 'echo $SLURM_PROCID $SLURM_NODEID' | sort | xargs
srun -n9 true`,
    );
    assert.equal((await shell.run('sbatch -W job.sh')).code, 1);
    const [first, ...lines] = linesOf(shell.path('out'));
    assert.match(first!, /^3\(x2\) w1 w2$/);
    assert.match(lines.pop()!, /More processors requested than permitted/);
    assert.deepEqual(lines.splice(-4), ['0: other 0 last', '1: one 1 last', '2: other 1 last', '0 0 1 1 2 0 3 1']);
    assert.deepEqual(lines, ['0: 0 0 0', '1: 0 0 1', '2: 0 0 2', '3: 0 1 0', '4: 0 1 1', '5: 0 1 2', '2', '2']);
    assert.deepEqual(
      ['rank0', 'rank1', 'shared'].map((name) => shell.read(name)),
      ['w2 0 0\n', 'w2 0 1\n', 'in\nin\n'],
    );
  });

  test("steps in the background fill the job's workers, and no more", async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const task = `echo $SLURMD_NODENAME >> began; ${gate}`;
    shell.write('job.sh', `#!/bin/bash\nfor i in 1 2 3; do srun -N1 -n1 --exclusive sh -c '${task}' & done; wait`);
    const sbatch = shell.start('sbatch --parsable -W -N2 -n2 job.sh');
    const [, id] = await sbatch.printed(/^(\d+)\n/);
    await shell.until('sort began', 'w1\nw2');
    assert.match((await shell.run(`srun --jobid ${id} -n1 --immediate=1 true`)).stderr, /Requested nodes are busy/);
    assert.equal(await shell.output(`scontrol hold ${id}; srun --jobid ${id} -n1 --overlap echo beside`), 'beside');
    assert.equal(linesOf(shell.path('began')).length, 2);
    shell.write('go', '');
    assert.equal((await sbatch.ended).code, 0);
    assert.equal(linesOf(shell.path('began')).length, 3);
  });

  test('srun and salloc make jobs of their own, which end with them', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const alone = await shell.run(`srun -J own -N2 sh -c 'echo $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_PROCID; exit 4'`);
    assert.deepEqual([alone.code, alone.stdout.trim().split('\n').sort()], [4, ['own 2 0', 'own 2 1']]);
    const held = await shell.run(`salloc -J own -n3 sh -c 'srun printenv SLURM_PROCID | sort'`);
    assert.deepEqual([held.code, held.stdout], [0, '0\n1\n2\n']);
    assert.match(held.stderr, /Granted job allocation \d+\n.*Relinquishing/);
    const waiting = shell.start('exec srun -J own --hold true');
    await waiting.printed(/queued and waiting for resources/);
    assert.equal((await waiting.end('SIGINT')).code, 130);
    assert.deepEqual(await shell.lines('sacct -nP --name own -o State,ExitCode'), [
      'FAILED|4:0',
      'COMPLETED|0:0',
      'CANCELLED|0:0',
    ]);
  });

  test('an exclusive job has all the CPUs and GPUs of its workers', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    shell.write('show', 'echo $SLURM_CPUS_ON_NODE ${SLURM_GPUS_ON_NODE-no} $CUDA_VISIBLE_DEVICES');
    const steps = ['--gres=gpu:1', '--exact --gres=none', '-c1'].map((words) => `srun ${words} sh show`).join('; ');
    const id = await shell.output(
      `sbatch --parsable -W -o out --exclusive -c2 --mem-per-cpu=200 --wrap 'echo $SLURM_TASKS_PER_NODE; sh show; ${steps}'`,
    );
    assert.deepEqual(linesOf(shell.path('out')), ['2', '4 2 0,1', '4 1 0', '2 no', '1 2 0,1']);
    assert.equal(
      await shell.output(`sacct -nPX -j ${id} -o AllocCPUS,ReqCPUS,AllocTRES`),
      '4|2|billing=4,cpu=4,gres/gpu=2,mem=800M,node=1',
    );
    assert.match(await shell.output(`scontrol -o show job ${id}`), /NumCPUs=4 .*gres\/gpu=2 /);
    assert.deepEqual(
      await shell.lines(`salloc --exclusive sh -c 'echo $SLURM_JOB_CPUS_PER_NODE; srun -n4 echo task | wc -l'`),
      ['4', '4'],
    );
  });

  test('variables stand for options, and each task can read a file of its own', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    for (const rank of [0, 1]) shell.write(`in${rank}`, `for ${rank}\n`);
    const script = `cat; umask; srun printenv CUDA_VISIBLE_DEVICES; srun -l -i in%t --send-libs=no cat | sort`;
    await shell.output(`sbatch -W -o out -n2 --gpus-per-task=1 --wrap '${script}'`, {
      SBATCH_INPUT: 'in1',
      SBATCH_GPU_BIND: 'none',
      SLURM_UMASK: '027',
    });
    assert.deepEqual(linesOf(shell.path('out')), ['for 1', '0027', '0,1', '0,1', '0: for 0', '1: for 1']);
    const alone = await shell.lines('srun printenv SLURMD_NODENAME | sort', {
      SLURM_NNODES: '2',
      SLURM_NTASKS_PER_NODE: '2',
    });
    assert.deepEqual(alone, ['w1', 'w1', 'w2', 'w2']);
  });

  test('srun names the limit that ended its job', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const program = 'held = Buffer.alloc(2e8, 1); setInterval(() => {}, 1000)';
    const { stderr } = await shell.run(`srun --mem=50M ${process.execPath} -e '${program}'`);
    assert.match(stderr, /srun: error: job \d+ ran out of memory/);
    const slow = shell.start(`srun sh -c 'echo $SLURM_JOB_ID; ${gate}'`);
    const [, id] = await slow.printed(/^(\d+)\n/);
    await cluster.output('update', id!, '--time-limit', '1s');
    assert.match((await slow.ended).stderr, /srun: error: job \d+ reached its time limit/);
  });

  test('a priority of 0 holds, and sacct finds the states that a job has been through', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const id = await shell.output(`sbatch --parsable --begin=now+1hour --wrap '${gate}'`);
    await shell.output(`scontrol update JobId=${id} Priority=0 StartTime=now`);
    assert.match(await shell.output(`scontrol -o show job ${id}`), /Reason=JobHeldUser .*Requeue=0 /);
    const found = (...filters: string[]) =>
      shell.lines(filters.map((filter) => `sacct -nPX -o State -j ${id} ${filter} | wc -l`).join('\n'));
    const past = '-S now-1hour -E now';
    assert.deepEqual(await found(`-s PD ${past}`, `-s R ${past}`), ['1', '0']);
    await shell.output(`scontrol update JobId=${id} Priority=5`);
    await shell.until(`squeue -hj ${id} -o %t; sinfo -h -t alloc -o '%t %D'`, 'R\nmix 1');
    shell.write('go', '');
    await shell.until(`sacct -nPX -o State -j ${id}`, 'COMPLETED');
    assert.deepEqual(await found(`-s PD ${past}`, `-s R ${past}`, `-s F ${past}`, '-s R -S now+60'), [
      '1',
      '1',
      '0',
      '0',
    ]);
    const step = await shell.run(`sacct -n -j ${id}.0`);
    assert.deepEqual([step.code, step.stdout], [0, '']);
    assert.match(step.stderr, /no row for a step/);
    assert.equal(await shell.output(`sacct -nP -o JobID -j ${id}.batch,${id}.0`), `${id}.batch`);

    const array = await shell.output('sbatch --parsable --requeue -H -a 1-3 --wrap true');
    assert.equal(await shell.output(`squeue -hj ${array} -O Requeue:1`), '1');
    for (const task of [`${array}_3`, Number(array) + 1])
      assert.match((await shell.run(`scontrol update JobId=${task} Comment=x`)).stderr, /only its whole array/);
    await shell.output(`scancel ${array}`);
  });

  test("no time limit means the queue's longest, and never its default", async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    await cluster.output('queues', 'create', 'bounded', '--default-time-limit', '5m', '--max-time-limit', '1h');
    await cluster.output('queues', 'create', 'open', '--default-time-limit', '5m');
    const limits = await shell.lines(`for words in '-p bounded -t UNLIMITED' '-p open -t 0' '-t 0'; do
      id=$(sbatch --parsable -H $words --wrap true); squeue -hj $id -o %l; scancel $id
    done`);
    assert.deepEqual(limits, ['1:00:00', '365-00:00:00', 'UNLIMITED']);
    for (const name of ['bounded', 'open']) await cluster.output('queues', 'delete', name);
  });

  test('a signal reaches the steps or the script, and a requeue keeps the id', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    shell.write(
      'job.sh',
      `#!/bin/bash
echo "run \${SLURM_RESTART_COUNT-first}"
[ -n "$SLURM_RESTART_COUNT" ] && exit
trap 'echo script >> signals; trap : TERM; scontrol requeue $SLURM_JOB_ID; echo $? >> signals; exit' USR1
srun bash -c 'trap "echo step >> signals" USR1; touch ready; while :; do sleep 0.05; done' &
while :; do sleep 0.05; done`,
    );
    const id = await shell.output('sbatch --parsable -o out job.sh');
    await shell.appears('ready');
    await shell.output(`scancel ${id} --signal SIGUSR1`);
    await shell.until('cat signals', 'step');
    await shell.output(`scancel -b -s USR1 ${id}`);
    await shell.until(`sacct -nPXD -j ${id} -o State`, 'REQUEUED\nCOMPLETED');
    assert.deepEqual([shell.read('signals'), shell.read('out')], ['step\nscript\n0\n', 'run 1\n']);
    assert.deepEqual(
      [(await shell.run(`scancel ${id}`)).code, (await shell.run(`scancel -s USR1 ${id}`)).code],
      [0, 1],
    );
  });

  test('queues are partitions, and workers are nodes', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    await cluster.output('queues', 'create', 'short', '--max-time-limit', '1h');
    await shell.output('scontrol update NodeName=w2 State=DRAIN Reason="new disk"');
    await shell.until(
      `sinfo -h -o '%P %l %t %N %G'`,
      [
        'default* infinite drain w2 gpu:a100:2',
        'default* infinite idle w1 gpu:a100:2',
        'short 1:00:00 drain w2 gpu:a100:2',
        'short 1:00:00 idle w1 gpu:a100:2',
      ].join('\n'),
    );
    assert.deepEqual(await shell.lines(`sinfo -hR -o '%E|%N'; sinfo -h -o '%C %N %f'`), [
      'new disk|w2',
      '0/4/4/8 w[1-2] fast',
    ]);
    await shell.output('scontrol update nodename=w[1-2] state=resume');
    assert.match(await shell.output('scontrol show node w2'), /CPUTot=4 [^]*RealMemory=4096 [^]*State=IDLE /);
    assert.match((await shell.run('sbatch -p short -t 61 --wrap true')).stderr, /Requested time limit is invalid/);
    assert.equal(await shell.output('sinfo -h -p short -o %R', { SINFO_PARTITION: 'default' }), 'short');
    await cluster.output('queues', 'delete', 'short');
    assert.equal(await shell.output('sacctmgr -nP show cluster format=controlhost,maxnodes,maxcpus'), '127.0.0.1||');
  });

  test('what cannot be done is refused by name, with the exit code that Slurm gives', async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const refusals = [
      ['sbatch --bad', 255, /unrecognized option '--bad'/],
      ['sbatch --mem=1.5G --wrap true', 255, /Invalid --mem/],
      ['sbatch --deadline noon --wrap true', 255, /--deadline is not supported/],
      ['sbatch -p none --wrap true', 1, /Invalid partition name specified/],
      ['sbatch -d afterok:99999999 --wrap true', 1, /Job dependency problem/],
      ['echo true | sbatch', 1, /does not look like a batch script/],
      ['sbatch --test-only -p none --wrap true', 1, /Invalid partition name specified/],
      ['sbatch --test-only --gres=gpu:99 --wrap true', 1, /Requested node configuration is not available/],
      ['sbatch --test-only --gres=gpu:v100:1 --wrap true', 1, /Requested node configuration is not available/],
      ['SBATCH_RESERVATION=a sbatch --wrap true', 255, /SBATCH_RESERVATION stands for --reservation/],
      ['SLURM_TASK_PROLOG=a srun true', 255, /SLURM_TASK_PROLOG stands for --task-prolog/],
      ['SLURM_CLUSTERS=other scancel 1', 1, /No cluster 'other'/],
      ['SLURM_EXIT_ERROR=9 srun -i missing true', 9, /Could not open stdin file missing/],
      ['srun --mpi=pmi2 true', 255, /mpirun/],
      ['squeue -j 99999999', 1, /Invalid job id specified/],
      ['sacct -o Bad', 1, /Invalid field requested/],
      ['scancel -u ""', 1, /No job identification/],
      ['scontrol hold 99999999', 1, /Invalid job id specified/],
    ] as const;
    for (const [line, code, message] of refusals) {
      const run = await shell.run(line);
      assert.deepEqual([run.code, run.stdout], [code, ''], line);
      assert.match(run.stderr, message);
    }
  });

  // These three are read from the tools' source. None of the tools is run.
  test("Nextflow's calls, as read from its source", async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const header = `#!/bin/bash\n#SBATCH -J nf-align_(1)\n#SBATCH --no-requeue\n#SBATCH --signal B:USR2@30\n#SBATCH -p default\n`;
    shell.write(
      '.command.run',
      `${header}#SBATCH -o ${shell.path('.command.log')}\n#SBATCH -t 00:10:00\n#SBATCH --mem 512M\necho ran`,
    );
    shell.write('array.run', `${header}#SBATCH --array 0-2\n#SBATCH -o /dev/null\n#SBATCH -c 4\n${gate}`);
    const submit = async (name: string) =>
      /^Submitted batch job (\d+)$/.exec(await shell.output(`sbatch ${name} 2>&1`))![1]!;
    const single = await submit('.command.run');
    const status = (filter: string) =>
      `squeue --noheader -o '%i %t' -t all ${filter} | grep -E '^(${single}|${array})[ _]' | sort`;
    await shell.until(`sacct -nPX -o State -j ${single}`, 'COMPLETED');
    const array = await submit('array.run');
    const rows = (...states: string[]) =>
      [`${single} CD`, ...states.map((state, task) => `${array}_${task} ${state}`)].sort().join('\n');
    await shell.until(`LC_ALL=C; ${status(`-p default -u ${user}`)}`, rows('R', 'R', 'PD'));
    await shell.output(`scancel ${single} ${array}_0 ${array}_1 ${array}_2`);
    await shell.until(`LC_ALL=C; ${status('--only-job-state')}`, rows('CA', 'CA', 'CA'));
    assert.equal(shell.read('.command.log'), 'ran\n');
  });

  test("the calls of Snakemake's Slurm plugin, as read from its source", async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const name = '0d5c1c4e-run';
    assert.match(await shell.output('scontrol show config'), /^MinJobAge += 300 sec$/m);
    assert.deepEqual(await shell.lines('sinfo -o %P'), ['PARTITION', 'default*']);
    const accounts = await shell.lines(`sacctmgr -n -s list user ${user} format=account%256`, {
      XCE_SLURM_ACCOUNTS: 'physics',
    });
    assert.deepEqual(
      accounts.slice(0, 2).map((line) => line.trim()),
      [user, 'physics'],
    );
    const id = await shell.output(
      `sbatch --parsable --job-name ${name} --output logs/%j.log --export=ALL --comment rule_a -A physics -p default -t 5 \
        --mem 500 --ntasks=1 --cpus-per-task=1 -D "$PWD" --wrap='srun -n1 --cpu-bind=q --cpus-per-task=1 echo ran' 2>&1`,
    );
    const since = `--starttime $(date -d '2 days ago' +%Y-%m-%dT%H:00) --endtime now`;
    await shell.until(
      `sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State ${since} --name ${name}`,
      `${id}|COMPLETED`,
    );
    assert.equal(
      await shell.output(`squeue --format='%i|%T' --states=all --noheader --name ${name}`),
      `${id}|COMPLETED`,
    );
    assert.equal(shell.read(`logs/${id}.log`), 'ran\n');
  });

  test("the profile for Snakemake 8, called as read from its executor's source", async (cluster) => {
    const shell = await SlurmShell.open(cluster);
    const profile = join(projectRoot, 'examples/snakemake/profile-8');
    const values: Record<string, string> = { name: 'rule', threads: '2', mem_mb: '500', runtime: '5', gpus: '0' };
    const submit = /submit-cmd: >-\n((?: .*\n)+)/
      .exec(readFileSync(join(profile, 'config.yaml'), 'utf8'))![1]!
      .replace(/\{(?:resources\.)?(\w+)\}/g, (_, field) => values[field]!)
      .replaceAll('\n', ' ');
    shell.env.PATH = install(cluster).PATH;
    shell.write('ok.sh', '#!/bin/sh\ntrue\n');
    shell.write('long.sh', `#!/bin/sh\n${gate}\n`);
    const [ok, long] = [await shell.output(`${submit} ok.sh`), await shell.output(`${submit} long.sh`)];
    await shell.until(
      `for id in ${ok} ${long} 99999999; do ${profile}/status.sh $id; done`,
      'success\nrunning\nfailed',
    );
    assert.equal(await shell.output(`${profile}/cancel.sh ${ok} ${long}; ${profile}/status.sh ${long}`), 'failed');
  });
});

suite("Slurm's commands without a steady cluster", (test) => {
  test('sbatch rides out the loss of the leader, and an outage is never an empty list', async (context) => {
    const cluster = await ProcessCluster.start(context);
    const shell = await SlurmShell.open(cluster);
    const loop = shell.start(
      `set -e; until [ -e stop ]; do sbatch --parsable --wrap 'echo $SLURM_JOB_ID >> runs' 2>&1; done`,
    );
    const ids = () => loop.stdout.split('\n').slice(0, -1);
    await eventually('some submits', () => ids().length >= 2);
    const leader = await cluster.leader();
    const before = ids().length;
    // Frozen, it takes a submit and gives no answer.
    cluster.freeze(leader);
    await eventually('more submits', () => ids().length >= before + 3);
    await cluster.kill(leader);
    shell.write('stop', '');
    assert.equal((await loop.ended).code, 0, loop.stdout);
    await shell.until('squeue -h', '');
    assert.deepEqual(linesOf(shell.path('runs')).sort(), ids().sort());

    await cluster.kill(await cluster.leader());
    for (const line of ['squeue -h', 'sacct -n', 'sinfo -h']) {
      const { code, stdout } = await shell.run(line, { XCE_SLURM_PATIENCE: '0' });
      assert.deepEqual([code, stdout], [1, ''], line);
    }
  });

  test("install replaces its own files, and never another program's", async (context) => {
    const sandbox = new Sandbox(context);
    const installIn = (folder: string) => sandbox.xce(['slurm', 'install', folder]);
    assert.deepEqual([(await installIn('bin')).code, (await installIn('bin')).code], [0, 0]);
    mkdirSync(join(sandbox.folder, 'real'));
    writeFileSync(join(sandbox.folder, 'real/srun'), 'real');
    assert.match((await installIn('real')).stderr, /srun exists and is not xce's/);
    assert.equal(readFileSync(join(sandbox.folder, 'real/srun'), 'utf8'), 'real');
    assert.equal((await sandbox.xce(['slurm', 'scontrol', 'show', 'hostnames', 'n[1-2]'])).stdout, 'n1\nn2\n');
  });

  test('the manual names every option', async () => {
    const manual = readFileSync(join(projectRoot, 'docs/slurm.md'), 'utf8');
    const missing = [];
    for (const [command, load] of commands) {
      const { honoured, hints, refused } = (await load()).command.options;
      const names = Object.keys({ ...honoured, ...hints, ...refused }).filter((name) => name !== 'help');
      missing.push(...names.filter((name) => !manual.includes(`\`--${name}\``)).map((name) => `${command} --${name}`));
    }
    assert.deepEqual(missing, []);
  });
});
