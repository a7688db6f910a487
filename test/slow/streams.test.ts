// Needs python3: Node cannot open a pseudo-terminal.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { clusterSuite } from '../process/cluster-suite.js';
import { builtExecutable } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { isRunning, keeperOf, pidIn, shell } from '../worker/processes.js';

const mebibyte = 2 ** 20;
const peakBytes = (pid: number) =>
  1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]);

/** Runs its arguments at a terminal of 30 by 100, which USR1 makes 40 by 120. It ends by saying if that was left as found. */
const atTerminal = `
import fcntl, os, pty, select, signal, struct, sys, termios
master, slave = os.openpty()
resize = lambda *size: fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack('4H', *size, 0, 0))
resize(30, 100)
signal.signal(signal.SIGUSR1, lambda *_: resize(40, 120))
modes = termios.tcgetattr(slave)
pid = os.fork()
if pid == 0:
    os.setsid()
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    for each in range(3): os.dup2(slave, each)
    os.execv(sys.argv[1], sys.argv[1:])
while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
    for ready in select.select([0, master], [], [], 0.05)[0]: os.write(master if ready == 0 else 1, os.read(ready, 4096))
print('code', os.waitstatus_to_exitcode(ended[1]), 'restored', termios.tcgetattr(slave) == modes)`;

clusterSuite('streams', {}, (test) => {
  test('a terminal passes keys, sizes and bytes as they are, and is left as it was found', async (cluster) => {
    const command = [process.execPath, builtExecutable(), 'run', '--pty', '--', 'bash', '--norc'];
    const user = cluster.spawn(['python3', '-c', atTerminal, ...command], { TERM: 'dumb' });
    const type = (text: string) => user.child.stdin.write(text);
    await user.printed(/bash-[\d.]+[$#] /);
    type(`stty size -opost; printf 'a\\nb\\n'; stty opost; sh -c 'echo up$((1+1)); exec sleep 600'\r`);
    await user.printed(/30 100\r?\na\nb\nup2/);
    type('\x03');
    await user.printed(/\^C[^]*[$#] $/);
    type('until stty size | grep "40 "; do sleep 0.1; done; exit 6\r');
    user.child.kill('SIGUSR1');
    assert.match((await user.ended).stdout, /code 6 restored True\n$/);
  });

  test(
    'a gigabyte and a stalled reader cost little memory and no election, and a dead caller ends its job',
    async (cluster) => {
      const client = await cluster.client();
      const abandoned = cluster.startXce(['run', '--', ...shell('echo $$ > abandoned; exec yes')]);
      abandoned.child.stdout.pause();
      const abandonedRank = await pidIn(`${cluster.folder}/abandoned`);
      const [abandonedJob] = (await client.listJobs({ state: 'running' })).jobs;
      const stalled = cluster.startXce(['run', '--', ...shell('echo $$ > stalled; exec seq 1000000')]);
      stalled.child.stdout.pause();
      await pidIn(`${cluster.folder}/stalled`);
      abandoned.child.kill('SIGKILL');
      abandoned.child.stdout.resume();

      const leader = await cluster.leader();
      const { term } = await cluster.status(leader);
      const daemons = [leader, 'w1'].map((name) => cluster.process(name).child.pid!);
      const pids = [...daemons, await keeperOf(cluster.dataDir('w1')), stalled.child.pid!];
      const before = pids.map(peakBytes);
      const flood = `"$0" "$1" run -- head -c 1G /dev/zero | wc -c`;
      const { stdout } = await cluster.spawn([...shell(flood), process.execPath, builtExecutable()]).ended;
      assert.equal(Number(stdout), 1024 * mebibyte);
      const growth = pids.map((pid, index) => Math.round((peakBytes(pid) - before[index]!) / mebibyte));
      assert.ok(Math.max(...growth) < 250, `peaks grew by ${growth} MiB`);
      assert.equal((await cluster.status(leader)).term, term);

      // By now the stalled reader has taken nothing for as long as the dead one.
      const job = await client.wait(abandonedJob!.id);
      assert.deepEqual([job.state, job.reason], ['failed', 'caller-gone']);
      await eventually('its rank to end', () => !isRunning(abandonedRank));
      stalled.child.stdout.resume();
      const { code, stdout: numbers } = await stalled.ended;
      assert.equal(code, 0);
      assert.ok(numbers === `${Array.from({ length: 1e6 }, (_, index) => index + 1).join('\n')}\n`);
    },
    { timeoutMs: 600_000 },
  );
});
