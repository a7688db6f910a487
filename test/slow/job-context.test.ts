// A job starts as it would have in its submitter's shell, and acts on the cluster as its owner.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from '../../src/client/index.js';
import { builtExecutable } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster, Sandbox } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

/** A cluster, and a bash in which `xce` is a command. */
async function startWithShell(context: TestContext, size = 1) {
  const cluster = await ProcessCluster.start(context, { size });
  const { folder } = cluster;
  const write = (name: string, text: string) => writeFileSync(`${folder}/${name}`, text, { mode: 0o755 });
  for (const name of ['bin', 'sub']) mkdirSync(`${folder}/${name}`);
  write('bin/xce', `#!/bin/sh\nexec ${process.execPath} ${builtExecutable()} "$@"\n`);
  cluster.env.PATH = `${folder}/bin:${cluster.env.PATH}`;
  const bash = (text: string, env = {}) => cluster.spawn(['bash', '-c', `${text}\nexit`], env).ended;
  async function output(text: string, env = {}) {
    const { code, stdout, stderr } = await bash(text, env);
    assert.equal(code, 0, `${text}: ${stdout}${stderr}`);
    return stdout;
  }
  return { cluster, folder, write, bash, output };
}

suite("a job's context", (test) => {
  test('has the umask, soft limits and directory of its submitter, within the hard limits', async (context) => {
    const { cluster, folder, output } = await startWithShell(context);
    const look = "bash -c 'umask; ulimit -Ss; ulimit -Sn; touch made'";
    const seen = await output(
      `umask 077; ulimit -Ss 65536; ulimit -Sn 200; xce submit -fq --output logs/out -- ${look}`,
    );
    assert.equal(seen, '0077\n65536\n200\n');
    const modes = ['made', 'logs', 'logs/out'].map((name) => statSync(`${folder}/${name}`).mode & 0o777);
    assert.deepEqual(modes, [0o600, 0o700, 0o600]);
    assert.match(await output('xce show 1'), /^umask +0077\nsoft limits .*nofile=200 .*stack=67108864$/m);
    assert.notEqual(
      await output("ulimit -Ss 65536; xce submit -fq --no-inherit-limits -- bash -c 'ulimit -Ss'"),
      '65536\n',
    );

    symlinkSync('sub', `${folder}/link`);
    assert.equal(await output('xce submit -fq --cwd sub -- printenv PWD'), `${folder}/sub\n`);
    assert.equal(await output('cd link; xce submit -fq -- printenv PWD'), `${folder}/link\n`);

    const xce = await cluster.client();
    const { id } = await xce.submit({
      command: ['bash', '-c', 'ulimit -Sn; ulimit -Hn'],
      context: { limits: { nofile: null } },
    });
    await xce.wait(id);
    assert.match(await output(`xce logs ${id}`), /^(\d+)\n\1\n$/);
  });

  test('a script has its name, its neighbours and its arguments, and later edits change nothing', async (context) => {
    const { folder, write, output, bash } = await startWithShell(context);
    write('sub/helper.sh', 'greet() { echo "hello $*"; }');
    write('sub/helper.cjs', 'module.exports = "hello";');
    const scripts = {
      'plain.sh': '. "$(dirname "$0")/helper.sh"; greet "$@" $(basename "$0")',
      'strict.sh': '#!/usr/bin/env bash\n. "$(dirname "$0")/helper.sh"; greet "$@" $(basename "$0")',
      'main.sh': '#!/bin/bash -e\n. "${BASH_SOURCE[0]%/*}/helper.sh"; [ "$0" = "$BASH_SOURCE" ] && greet "$@" ${0##*-}',
      'train.cjs': `#!${process.execPath}\nconsole.log(require('./helper.cjs'), ...process.argv.slice(2), __filename.split('-').pop())`,
    };
    for (const [name, text] of Object.entries(scripts)) {
      write(`sub/${name}`, text);
      const id = (await output(`xce submit -q --hold sub/${name} --lr 0.1 'a  b' --wait`)).trim();
      write(`sub/${name}`, 'echo edited');
      assert.equal(
        await output(`xce release ${id} >/dev/null; xce logs -f ${id}`),
        `hello --lr 0.1 a  b --wait ${name}\n`,
      );
    }
    assert.deepEqual(
      readdirSync(`${folder}/sub`).filter((name) => name.startsWith('.')),
      [],
    );
    assert.match(await output('xce show 1'), /^script +\S+\/sub\/plain\.sh\narguments +--lr 0\.1 'a {2}b' --wait$/m);

    write('echo.sh', 'echo "[$*]"');
    assert.equal(await output('xce submit echo.sh -fq --name late'), '[]\n');
    assert.equal(await output('xce submit echo.sh -fq -- --name mine'), '[--name mine]\n');
    assert.match((await bash('xce submit echo.sh --name late')).stderr, /^--name goes to xce\./);
    assert.match((await bash('xce submit echo.sh --lr 1 --cpus=2')).stderr, /^--cpus goes to the script\./);
    assert.equal(await output('xce submit -fq - a < echo.sh'), '[a]\n');
    assert.match((await bash('xce submit python train.py')).stderr, /there is no script python\. To run a command/);
  });

  test('bytes that cannot be sent, lines that would be dropped and habits from Slurm are never silent', async (context) => {
    const { cluster, write, bash, output } = await startWithShell(context);
    for (const text of ["xce submit -- touch $'caf\\xe9.txt'", "mkdir $'\\xe9'; cd $'\\xe9'; xce submit -- true"]) {
      const { code, stderr } = await bash(text);
      assert.deepEqual([code, /is not UTF-8/.test(stderr)], [2, true], stderr);
    }
    const { stdout, stderr } = await bash("OLD=$'\\xe9' xce submit -fq -- sh -c 'echo ${OLD-unset} \ufffd'");
    assert.deepEqual([stdout, stderr], ['unset \ufffd\n', 'The job will not get OLD, since only UTF-8 can be sent.\n']);
    assert.equal((await cluster.http('c1', 'POST /v1/jobs', { body: { command: ['\ud800'] } })).status, 400);

    write('1.txt', 'a\nb');
    write('2.txt', 'c\n');
    assert.equal(
      await output('xce submit -fq --each-line 1.txt --each-line 2.txt -- printenv XCE_TASK_LINE'),
      'a\nb\nc\n',
    );

    write('slurm.sh', '#!/bin/sh\n#SBATCH --array=1-3\necho $SLURM_ARRAY_TASK_ID');
    const habits = await bash('xce submit -q --hold --time-limit 2-12 --output %j.out slurm.sh');
    assert.match(habits.stderr, /^.*#SBATCH.*\n.*SLURM_ variables.*\n.*% patterns.*\n$/);
    assert.match(await output(`xce show ${habits.stdout}`), /^time limit +2d12h$/m);
  });

  test('logs give the tail and stderr, and name the file when the worker is gone', async (context) => {
    const { cluster, folder, bash, output } = await startWithShell(context);
    const job = "sh -c 'seq 200000; echo oops >&2; until [ -e go ]; do sleep 0.05; done; printf end'";
    await output(`xce submit --output 'out-{id}' --error err -- ${job}`);
    await eventually('its stderr', async () => (await output('xce logs --stderr 1')) === 'oops\n');
    await eventually('its last lines', async () => (await output('xce logs --tail 2 1')) === '199999\n200000\n');
    assert.match(await output('xce logs --tail 100000 1'), /^100001\n/);
    assert.equal(await output('xce logs --tail 0 1'), '');
    const following = cluster.startXce(['logs', '-f', '--tail', '1', '1']);
    await following.printed(/200000/);
    writeFileSync(`${folder}/go`, '');
    assert.equal((await following.ended).stdout, '200000\nend');
    assert.equal(await output('xce logs --tail 1 1'), 'end');

    assert.equal(
      await output("xce submit -fq --output /dev/stdout --error /dev/stderr -- sh -c 'echo a; echo b >&2'"),
      'a\nb\n',
    );
    assert.match((await bash('xce logs --stderr 2')).stderr, /no file of its own for stderr/);
    await cluster.kill('w1');
    assert.ok((await bash('xce logs --retry-for 0 1')).stderr.includes(`the job wrote to ${folder}/out-1`));
  });

  test('a job acts as its owner, in the role user, until its attempt ends', async (context) => {
    const { cluster, folder, output } = await startWithShell(context, 3);
    const steps = [
      'xce submit -q --hold -- true',
      'xce queues create mine 2>&1',
      'stat -c %a "$XCE_LOGIN"; cp "$XCE_LOGIN" stolen',
      'until [ -e go ]; do sleep 0.05; done',
    ];
    await output(`xce submit -q -- sh -c '${steps.join('; ')}'`);
    const { token, controllers } = await eventually('its login', () =>
      JSON.parse(readFileSync(`${folder}/stolen`, 'utf8')),
    );
    const borrowed = await connect({ controllers, token, retryForMs: 5000 });
    context.defer(() => borrowed.close());
    assert.equal((await borrowed.getJob('2')).owner, 'admin');
    assert.equal((await cluster.http('c1', 'GET /v1/jobs', { token: token.replace('.1.1.', '.2.1.') })).status, 401);
    assert.ok(!(await output('xce show --json 1')).includes(token));

    writeFileSync(`${folder}/go`, '');
    assert.match(
      await output('xce wait 1 >/dev/null; xce logs 1'),
      /^2\n.*needs the role admin, and this token's is user\n600\n$/,
    );
    await assert.rejects(borrowed.submit({ command: ['true'] }), { code: 'unauthenticated' });
    await cluster.converged();
    for (const name of cluster.controllers)
      assert.equal((await cluster.http(name, 'GET /v1/jobs', { token })).status, 401);
  });

  test('where native libraries do not load, as on musl, each daemon refuses in one line', async (context) => {
    const sandbox = new Sandbox(context);
    writeFileSync(`${sandbox.folder}/musl.cjs`, "process.dlopen = () => { throw new Error('Error relocating'); };");
    const env = { NODE_OPTIONS: `--require ${sandbox.folder}/musl.cjs` };
    for (const daemon of ['worker', 'controller', 'dev']) {
      const { code, stderr } = await sandbox.xce([daemon, '--data', daemon], env);
      assert.equal(code, 1);
      assert.match(stderr, /^error: .* needs glibc, and not musl.*\n$/);
    }
  });

  test('a login is checked, saved for its account alone, and used for no other cluster', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const user = new Sandbox(context);
    const saved = `${user.folder}/.config/xce/login.json`;
    const login = (token: string) => {
      writeFileSync(`${user.folder}/token`, token);
      return user.xce(['login', '--controllers', cluster.address('c1'), '--token-file', 'token']);
    };
    assert.deepEqual([(await login('wrong')).code, existsSync(saved)], [1, false]);
    assert.equal((await login(cluster.token)).code, 0);
    assert.equal(statSync(saved).mode & 0o777, 0o600);
    assert.equal((await user.xce(['jobs'])).code, 0);
    assert.match((await user.xce(['jobs', '--controllers', cluster.address('c2')])).stderr, /no token for/);
    writeFileSync(saved, cluster.token);
    const { stderr } = await user.xce(['jobs']);
    assert.ok(stderr.includes('xce logout') && !stderr.includes(cluster.token.slice(0, 8)), stderr);
    assert.equal((await user.xce(['logout'])).code, 0);
    assert.match((await user.xce(['jobs'])).stderr, /no controllers are known/);
  });
});
