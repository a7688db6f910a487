// An errand is work on a user's files or account, which can hang for as long as a mount or a name service does. This
// is the program of the threads that run errands for the keeper, one at a time.
import { closeSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';
import { parentPort, workerData } from 'node:worker_threads';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk } from '../../protocol/output.js';
import { explaining } from '../system/errno.js';
import { awaitEnd, makePipe, spawnProcess } from '../system/libc.js';
import { readChosenOutput, sealPlace } from './chosen-output.js';
import { check, launch, type LaunchNotice, type LaunchRequest } from './launch.js';
import { removeCopyBeside } from './script.js';
import { UmaskTurn } from './umask-turn.js';

export type FromThread =
  | { readonly type: 'ready'; readonly threadId: number }
  | { readonly type: 'notices'; readonly notices: readonly LaunchNotice[] }
  | { readonly type: 'done'; readonly result: unknown }
  | { readonly type: 'failed'; readonly message: string; readonly code: string | undefined };

const tell = (message: FromThread): void => parentPort?.postMessage(JSON.stringify(message));
const umaskTurn = new UmaskTurn(workerData as Int32Array);

/** Each message wakes the main thread, so notices wait for the next one that it has to act on. */
function launchWithNotices(request: LaunchRequest): void {
  const notices: LaunchNotice[] = [];
  const flush = (): void => void (notices.length > 0 && tell({ type: 'notices', notices: notices.splice(0) }));
  function notify(notice: LaunchNotice): void {
    notices.push(notice);
    if (notice.type === 'gate' || notice.type === 'copier') flush();
  }
  try {
    launch(request, { umaskTurn, notify });
  } finally {
    flush();
  }
}

const errands = {
  launch: launchWithNotices,
  check,
  seal: sealPlace,
  removeCopy: removeCopyBeside,
  read({ notePath, offset }: { notePath: string; offset: number }): OutputChunk {
    const { bytes, size } = readChosenOutput(notePath, offset, limits.outputChunkBytes);
    return { data: bytes.toString('base64'), size };
  },
  /** Throws if no process could be started, whatever the job. */
  probe: (_nothing: null): void =>
    explaining('start a process', () => {
      const ends = Object.values(makePipe());
      try {
        const pid = spawnProcess({ path: '/bin/sh', args: ['sh', '-c', ':'], env: [] }, [{ read: '/dev/null', to: 0 }]);
        // A spawn returns before its exec is through, and until then the next launch would take this for its process.
        awaitEnd(pid);
      } finally {
        ends.forEach((end) => closeSync(end));
      }
    }),
};

export type Errands = typeof errands;

parentPort?.on('message', (text: string) => {
  const { name, input } = JSON.parse(text) as { name: keyof Errands; input: never };
  try {
    tell({ type: 'done', result: errands[name](input) });
  } catch (error) {
    const { message, code, cause } = error as NodeJS.ErrnoException;
    tell({ type: 'failed', message, code: code ?? (cause as NodeJS.ErrnoException | undefined)?.code });
  }
});
tell({ type: 'ready', threadId: Number(basename(readlinkSync('/proc/thread-self'))) });
