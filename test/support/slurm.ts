import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from './eventually.js';
import type { Sandbox } from './process-cluster.js';

type Environment = Record<string, string>;

/** A shell in a fresh folder, with xce's Slurm commands first on its PATH. */
export class SlurmShell {
  private constructor(
    private readonly sandbox: Sandbox,
    readonly folder: string,
    readonly env: Environment,
  ) {}

  static async open(sandbox: Sandbox) {
    const bin = join(sandbox.folder, 'slurm bin');
    if (!existsSync(bin)) await sandbox.xce(['slurm', 'install', bin]);
    const folder = mkdtempSync(join(sandbox.folder, 'work-'));
    // A real Slurm may be installed too. With no configuration named, it would look for a controller by DNS.
    const shell = new SlurmShell(sandbox, folder, { PATH: `${bin}:${sandbox.env.PATH}`, SLURM_CONF: '/dev/null' });
    assert.equal(await shell.output('command -v sbatch'), join(bin, 'sbatch'));
    return shell;
  }

  start(script: string, env: Environment = {}) {
    return this.sandbox.spawn(['bash', '-c', script], { ...this.env, ...env }, this.folder);
  }

  run(script: string, env?: Environment) {
    const run = this.start(script, env);
    run.child.stdin.end();
    return run.ended;
  }

  /** What a script prints, which must succeed, less the last newline. */
  async output(script: string, env?: Environment) {
    const { code, stdout, stderr } = await this.run(`set -eo pipefail\n${script}`, env);
    assert.equal(code, 0, `${script}\n${stdout}${stderr}`);
    return stdout.replace(/\n$/, '');
  }

  async lines(script: string, env?: Environment) {
    return (await this.output(script, env)).split('\n').filter(Boolean);
  }

  /** Until the script prints just this. */
  until(script: string, expected: string) {
    return eventually(`${script} to print ${expected}`, async () => {
      assert.equal(await this.output(script), expected);
      return true;
    });
  }

  path(name: string) {
    return join(this.folder, name);
  }

  read(name: string) {
    return readFileSync(this.path(name), 'utf8');
  }

  write(name: string, text: string) {
    writeFileSync(this.path(name), text);
  }

  appears(name: string) {
    return eventually(name, () => existsSync(this.path(name)), 120_000);
  }
}

/** A line of a job that holds it until the test writes the file `go`. */
export const gate = 'until [ -e go ]; do sleep 0.05; done';
