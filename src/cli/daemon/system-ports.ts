import { nanoid } from 'nanoid';
import { pino } from 'pino';
import { prettyFactory } from 'pino-pretty';
import type { Logger } from '../../ports/logger.js';
import type { Random } from '../../ports/random.js';
import { printable } from '../terminal/output.js';

export { systemClock } from './system-clock.js';

export const systemRandom: Random = { fraction: Math.random, id: () => nanoid() };

/** Past this, lines are dropped: a log that nobody reads must not stop or fill a daemon. */
const maxUnreadLogBytes = 4 * 1024 * 1024;

/** JSON on stdout, or readable lines if that is a terminal. */
export function createLogger(name: string): Logger {
  const { stdout, stderr } = process;
  for (const stream of [stdout, stderr]) stream.on('error', () => undefined);
  const pretty = prettyFactory({
    singleLine: true,
    ignore: 'pid,hostname',
    messageFormat: (line, messageKey) => printable(String(line[messageKey])),
  });
  function write(line: string): void {
    if (stdout.writableLength < maxUnreadLogBytes) stdout.write(stdout.isTTY ? pretty(line) : line);
  }
  return pino({ name }, { write });
}
