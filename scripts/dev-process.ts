import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/** A line of `xce dev`'s log. */
export interface DevLine {
  readonly msg: string;
  readonly child?: string;
  readonly childPid?: number;
}

export interface DevCluster {
  readonly controllers: string[];
  readonly tokenFile: string;
  readonly dataDir: string;
}

export interface DevProcess {
  /** Undefined if it ended first, having said why. */
  readonly ready: Promise<DevCluster | undefined>;
  readonly exitCode: Promise<number>;
  stop(): Promise<number>;
}

/** Relative to the project's root, where npm runs scripts. Tests bring a build of their own. */
export const executable = process.env.TEST_EXECUTABLE ?? 'dist/xce.js';

/** Runs `xce dev` until we stop it, are interrupted or die. */
export function startDev(flags: string[], onLine: (line: DevLine) => void): DevProcess {
  const dev = spawn(process.execPath, [executable, 'dev', '--tethered', ...flags], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exitCode = once(dev, 'close').then(() => dev.exitCode ?? 1);
  const ready = new Promise<DevCluster | undefined>((resolve) => {
    void exitCode.then(() => resolve(undefined));
    createInterface(dev.stdout).on('line', (text) => {
      const line = text.startsWith('{') ? JSON.parse(text) : { msg: text };
      onLine(line);
      if (line.controllers) resolve(line);
    });
  });
  function stop(): Promise<number> {
    dev.stdin.destroy();
    return exitCode;
  }
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, stop);
  return { ready, exitCode, stop };
}
