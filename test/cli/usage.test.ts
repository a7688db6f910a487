import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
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
});
