import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Controller } from '../../actors/controller.js';
import { loadHooks } from '../../api/hooks.js';
import { startMail } from '../../api/mail.js';
import { startServer } from '../../api/server.js';
import { createService } from '../../api/service.js';
import { messageOf } from '../../protocol/errors.js';
import { createNetwork } from '../../transport/network.js';
import { lockDirectory } from '../../wal/lock.js';
import { openSystemDisk } from '../../wal/system-disk.js';
import { UsageError } from '../failure.js';
import { givenToken } from '../input/access.js';
import { endpoint } from '../input/values.js';
import { type ControllerFlags, settingsFrom } from './controller-settings.js';
import { keepHeapTight } from './heap.js';
import { runDaemon, type Stop } from './lifetime.js';
import { freshSecret, savedSecret, saveSecret, secretFile } from './secret.js';
import { createLogger, systemClock as clock, systemRandom as random } from './system-ports.js';
import { tlsFrom } from './tls.js';

async function start(flags: ControllerFlags): Promise<Stop> {
  const { settings, listen } = settingsFrom(flags);
  const hasPeers = settings.peers.length > 1 || settings.join !== null;
  const dataDir = resolve(flags.data);
  const secretPath = join(dataDir, secretFile);
  const given = givenToken(flags.tokenFile);
  const known = given ?? savedSecret(secretPath);
  if (known === undefined && hasPeers) {
    throw new UsageError(
      'controllers must share a secret: make one with `xce token secret`, and give it to each in XCE_TOKEN or --token-file',
    );
  }
  const secret = known ?? freshSecret();
  const tls = tlsFrom(flags, { listenHost: listen.host, advertisedHost: endpoint(settings.address).host, hasPeers });

  keepHeapTight();
  const logger = createLogger(settings.name);
  // A hooks module may throw from a timer or a promise of its own, and that must not cost the cluster a member.
  process.on('uncaughtException', (err) => logger.error({ err }, `survived an uncaught error: ${messageOf(err)}`));
  const hooks = flags.hooks === undefined ? undefined : await loadHooks(resolve(flags.hooks));

  lockDirectory(dataDir, `controller ${settings.name}`);
  const server = await startServer({ ...listen, tls, secret, logger, clock });
  const network = createNetwork({ token: secret, ca: tls?.ca });
  const controller = new Controller(
    { ...settings, secret },
    { clock, random, disk: openSystemDisk(dataDir), network, logger },
  );
  controller.consensus.start();
  // Only now is the directory known to be ours.
  if (known === undefined) saveSecret(secretPath, secret);
  if (given === undefined) logger.info({ tokenFile: secretPath }, `the cluster secret is in ${secretPath}`);
  server.serve(controller, createService({ controller, clock, random, logger, hooks, secret }));
  if (flags.mailCommand !== undefined)
    startMail(controller, fileURLToPath(new URL('mailer.js', import.meta.url)), flags.mailCommand, logger);
  logger.info({ ...listen, address: settings.address, tls: tls !== undefined, dataDir }, 'listening');

  return async (cause) => {
    logger.info({ cause }, 'stopping');
    await new Promise<void>((done) => controller.stop(done));
    await server.close();
  };
}

export function runController(flags: ControllerFlags): Promise<never> {
  return runDaemon(flags, () => start(flags));
}
