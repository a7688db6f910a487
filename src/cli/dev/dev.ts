import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { devHome } from '../../client/discovery.js';
import type { Logger } from '../../ports/logger.js';
import type { OutputOf } from '../../protocol/operations.js';
import { lockDirectory } from '../../wal/lock.js';
import { killJobs } from '../../worker/kill-jobs.js';
import { runDaemon, type DaemonFlags, type Stop } from '../daemon/lifetime.js';
import { freshSecret, savedSecret, saveSecret, secretFile } from '../daemon/secret.js';
import { createLogger } from '../daemon/system-ports.js';
import { Daemon } from './daemon.js';
import {
  addressesOf,
  checkPortsAreFree,
  chooseLayout,
  publishPointer,
  saveLayout,
  signInLink,
  type Layout,
} from './layout.js';

export interface DevFlags extends DaemonFlags, Partial<Layout> {
  readonly cpus?: number;
  readonly data?: string;
}

const workerName = 'w1';
const pollMs = 100;
const maxUpgradeTries = 50;

async function isServing(controllers: readonly string[], secret: string): Promise<boolean> {
  const request = { headers: { authorization: `Bearer ${secret}` }, signal: AbortSignal.timeout(2000) };
  try {
    const answers = await Promise.all(controllers.map((address) => fetch(`http://${address}/v1/workers`, request)));
    const lists = (await Promise.all(answers.map((answer) => answer.json()))) as Partial<OutputOf<'listWorkers'>>[];
    return lists.every(({ workers }) => workers?.some(({ state }) => state === 'active'));
  } catch {
    return false;
  }
}

/** Data from an earlier release is at that release's level. The controllers may not all have met yet. */
async function upgrade([address]: readonly string[], secret: string, logger: Logger): Promise<void> {
  const request = { method: 'POST', headers: { authorization: `Bearer ${secret}` } };
  for (let tries = 1; ; tries++, await sleep(pollMs)) {
    const answer = await fetch(`http://${address}/v1/upgrade`, request).catch(() => undefined);
    if (answer?.ok) return;
    if (tries === maxUpgradeTries) return logger.warn({ answer: await answer?.text() }, 'could not raise the level');
  }
}

/** A daemon that dies before the cluster is up would only die again. */
function checkAlive(children: readonly Daemon[]): void {
  const dead = children.find((child) => child.deaths > 0);
  if (!dead) return;
  const lastWords = readFileSync(dead.logFile, 'utf8').trimEnd().split('\n').at(-1);
  throw new Error(`${dead.name} could not start. ${dead.logFile} ends with: ${lastWords}`);
}

function startChildren(dataDir: string, controllers: string[], { cpus }: DevFlags, logger: Logger): Daemon[] {
  function child(role: string, name: string, flags: string[]): Daemon {
    const shared = ['--data', join(dataDir, name), '--token-file', join(dataDir, secretFile)];
    return new Daemon(name, [role, ...shared, ...flags], join(dataDir, `${name}.log`), logger);
  }
  const names = controllers.map((_, index) => `c${index + 1}`);
  const peers = names.map((name, index) => `${name}=${controllers[index]}`).join();
  const capacity = cpus === undefined ? [] : ['--cpus', String(cpus)];
  return [
    child('worker', workerName, ['--name', workerName, '--controllers', controllers.join(), ...capacity]),
    ...names.map((name) => child('controller', name, ['--id', name, '--peers', peers])),
  ];
}

async function start(flags: DevFlags, stopping: AbortSignal): Promise<Stop> {
  const dataDir = resolve(flags.data ?? join(devHome(), 'dev'));
  const layout = chooseLayout(dataDir, flags);
  lockDirectory(dataDir, 'xce dev');
  await checkPortsAreFree(layout);
  saveLayout(dataDir, layout);

  const tokenFile = join(dataDir, secretFile);
  const saved = savedSecret(tokenFile);
  const secret = saved ?? freshSecret();
  if (saved === undefined) saveSecret(tokenFile, secret);

  const logger = createLogger('dev');
  const controllers = addressesOf(layout);
  const withdrawPointer = publishPointer(controllers, tokenFile);
  const children = startChildren(dataDir, controllers, flags, logger);
  async function stop(cause: string): Promise<void> {
    logger.info({ cause }, 'stopping');
    await Promise.all(children.map((child) => child.stop()));
    // The worker does this too, but it may have been dead just now.
    killJobs(join(dataDir, workerName));
    withdrawPointer();
  }

  try {
    for (; !stopping.aborted && !(await isServing(controllers, secret)); await sleep(pollMs)) checkAlive(children);
    if (!stopping.aborted) await upgrade(controllers, secret, logger);
  } catch (error) {
    await stop('a failed start');
    throw error;
  }
  if (stopping.aborted) return stop;
  logger.info({ controllers, tokenFile, dataDir, dashboard: `http://${controllers[0]}/` }, 'the cluster is ready');
  // The link holds the secret, so it goes to a terminal and never into a log.
  if (process.stdout.isTTY) console.log(`\nDashboard: ${signInLink(controllers, secret)}\n`);
  return stop;
}

export function runDev(flags: DevFlags): Promise<never> {
  return runDaemon(flags, (stopping) => start(flags, stopping));
}
