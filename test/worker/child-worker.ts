// A worker in a process of its own, whose leader is its parent, at the other end of the IPC socket.
import { systemClock, systemRandom } from '../../src/cli/daemon/system-ports.js';
import type { Connection } from '../../src/ports/network.js';
import { succeed } from '../../src/protocol/result.js';
import { startWorkerDaemon } from '../../src/worker/daemon.js';
import { builtKeeper } from '../support/built.js';

const connection: Connection = {
  listen: (listener) => process.removeAllListeners('message').on('message', (text) => listener.onMessage(`${text}`)),
  send: (text) => process.send!(text),
  close: () => {},
};
const ignore = () => {};

process.on('disconnect', () => process.exit());
startWorkerDaemon({
  dataDir: process.argv[2]!,
  keeperProgram: builtKeeper(),
  name: 'w1',
  controllers: ['parent'],
  network: { dial: (_address, _channel, reply) => systemClock.after(0, () => reply(succeed(connection))) },
  clock: systemClock,
  random: systemRandom,
  logger: { info: ignore, warn: ignore, error: console.error },
});
