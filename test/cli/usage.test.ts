import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { builtExecutable } from '../support/built.js';
import { Sandbox } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

suite('the command line, with no cluster', (test) => {
  test('bad usage exits with 2, names the cause and touches nothing', async (context) => {
    const sandbox = new Sandbox(context);
    const port = await reservePorts();
    const [a, b] = [`127.0.0.1:${port}`, `127.0.0.1:${port + 1}`];
    const controller = `controller --data d --listen ${a}`;
    const mistakes: [string, RegExp][] = [
      ['sumbit', /Did you mean submit/],
      ['submit echo hello', /put -- before it/],
      ['submit missing.sh', /no script missing\.sh/],
      ['submit --cpus 1.5 -- true', /--cpus.*whole number/],
      ['submit --env NAME -- true', /NAME=VALUE/],
      ['submit --memory 4 -- true', /--memory.*no unit.*4G/],
      ['submit --memory 1,5G -- true', /comma/],
      ['submit --time-limit 01:30 -- true', /1h30m or 1m30s/],
      ['submit --array 9-1 -- true', /count upwards/],
      ['submit --array 1-9%0 -- true', /how many tasks/],
      ['submit --array 1-1000001 -- true', /at most 1000000 tasks/],
      ['submit --array 1-9 --each-line f -- true', /cannot be used with/],
      ['submit --array 1-9%2 --max-running 3 -- true', /throttle once/],
      ['submit --max-running 3 -- true', /needs --array/],
      ['submit --each-line /dev/null -- true', /no lines/],
      ['submit --after-ok= -- true', /Give job ids/],
      ['submit --resource a=1 --resource a=2 -- true', /given twice/],
      ['submit --output=~/x.log -- true', /write \$HOME/],
      ['submit /bin/true', /put -- before it/],
      ['jobs --queue a --queue b', /only once/],
      ['jobs --state over', /one of pending/],
      ['usage --owner a --owner b', /only once/],
      ['cluster backup -', /name a file/],
      ['dev --data=~', /write \$HOME/],
      ['update 1', /nothing to change/],
      ['queues update default', /nothing to change/],
      ['update 1_2 --priority 1', /whole array/],
      ['usage --since today --until 2020-01-01', /not before/],
      [`worker --data d --controllers ${a} --resource a/b=1`, /--resource/],
      ['jobs --retry-for 30', /--retry-for.*30s/],
      ['jobs --controllers 127.0.0.1', /HOST:PORT/],
      ['jobs --token-file missing', /token file missing/],
      [`${controller} --peers c1=${a},c2=${b}`, /needs --id/],
      [`${controller} --id c3 --peers c1=${a},c2=${b}`, /must include c3/],
      [`${controller} --id c1 --peers c1=${a},c2=${a}`, /listed twice/],
      [`${controller} --id c1 --peers c1=${a},c2=${b}`, /xce token secret/],
      [`${controller} --id c1 --peers c1=${a} --join ${b}`, /cannot be used with/],
      [`worker --data d --controllers ${a} --name ../w`, /--name/],
      ['dev --port 65535', /no room for 3/],
    ];
    for (const [line, message] of mistakes) {
      const { code, stdout, stderr } = await sandbox.xce(line.split(' '));
      assert.deepEqual([code, stdout], [2, ''], `${line}: ${stderr}`);
      assert.match(stderr, message);
    }
    assert.deepEqual(readdirSync(sandbox.folder), []);
  });

  test('help lists the commands, and a secret is fresh each time', async (context) => {
    const sandbox = new Sandbox(context);
    const help = await sandbox.xce(['--help']);
    assert.equal(help.code, 0);
    for (const name of ['submit', 'show', 'queues', 'dev']) assert.match(help.stdout, new RegExp(`^  ${name} `, 'm'));
    const [first, second] = [await sandbox.xce(['token', 'secret']), await sandbox.xce(['token', 'secret', '--json'])];
    assert.match(first.stdout, /^[\da-f]{64}\n$/);
    assert.notEqual(JSON.parse(second.stdout).secret, first.stdout.trim());
  });

  test("a client command loads none of the daemons' libraries", async (context) => {
    const sandbox = new Sandbox(context);
    const loader = join(sandbox.folder, 'loader.mjs');
    writeFileSync(
      loader,
      `export function resolve(name, context, next) {
        if (/^(zod|xstate|fastify|pino)/.test(name)) throw new Error('loaded ' + name);
        return next(name, context);
      }`,
    );
    const env = { NODE_OPTIONS: `--no-warnings --loader ${loader}` };
    // Help loads every group of commands.
    assert.deepEqual((await sandbox.xce(['--help'], env)).stderr, '');
    const shown = await sandbox.xce(['show', '1'], env);
    assert.equal(shown.code, 2);
    assert.match(shown.stderr, /xce dev/);
    assert.match((await sandbox.xce(['worker', '--data', 'd'], env)).stderr, /loaded (zod|xstate|pino)/);
  });

  test('an everyday command loads no file but the executable, and V8 takes its bytecode', async (context) => {
    const sandbox = new Sandbox(context);
    const spy = join(sandbox.folder, 'spy.cjs');
    writeFileSync(
      spy,
      `const vm = require('vm');
      let script;
      vm.Script = class extends vm.Script { constructor(...given) { script = super(...given); } };
      process.on('exit', () => console.log(Object.keys(require.cache).length, script.cachedDataRejected));`,
    );
    assert.equal((await sandbox.xce(['show', '1'], { NODE_OPTIONS: `--require ${spy}` })).stdout, '2 false\n');
    const otherFlags = await sandbox.spawn([process.execPath, '--no-opt', '-r', spy, builtExecutable(), 'show', '-h'])
      .ended;
    assert.match(otherFlags.stdout, /^Usage: xce show[^]*2 true\n$/);
  });
});
