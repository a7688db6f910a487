import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { projectRoot } from '../support/built.js';
import { Sandbox } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

const unitPath = (daemon: string) => `${projectRoot}examples/systemd/xce-${daemon}.service`;

suite('systemd units', (test) => {
  for (const daemon of ['controller', 'worker']) {
    test(`systemd accepts the ${daemon}'s unit without a warning, and xce has its flags`, async (context) => {
      const sandbox = new Sandbox(context);
      const { code, stdout, stderr } = await sandbox.spawn(['systemd-analyze', 'verify', unitPath(daemon)]).ended;
      assert.deepEqual({ code, output: stdout + stderr }, { code: 0, output: '' });

      const help = (await sandbox.xce([daemon, '--help'])).stdout;
      const flags = readFileSync(unitPath(daemon), 'utf8').match(/--[a-z-]+/g)!;
      for (const flag of flags) assert.ok(help.includes(`  ${flag} `), flag);
    });
  }

  test("stopping the worker's unit signals the worker alone", () => {
    assert.match(readFileSync(unitPath('worker'), 'utf8'), /^KillMode=process$/m);
  });
});
