import { sourceOf } from '../../src/wal/frame.js';
import { readSnapshot, SnapshotEncoder } from '../../src/wal/snapshot-file.js';
import { framesOf } from './checkers/disks.js';
import type { SimNode } from './node.js';

export const filesOf = ({ disk }: SimNode, suffix: string) =>
  disk.list().filter((name) => name.endsWith(suffix) && !name.includes('/'));

/** Changes the text of a stopped node's snapshots, and repairs their checksums. */
export function alterSnapshot(node: SimNode, from: string, to: string) {
  for (const file of filesOf(node, '.snap')) {
    // One that was still being written has no end, and does not count.
    if ([...framesOf(node.disk.contents(file))].at(-1)?.body.length !== 0) continue;
    const chunks: string[] = [];
    const header = readSnapshot(file, sourceOf(node.disk.contents(file)), (chunk) => chunks.push(chunk));
    const encoder = new SnapshotEncoder();
    const frames = [
      encoder.begin(header),
      ...chunks.map((chunk) => encoder.chunk(chunk.replace(from, to))),
      encoder.end(),
    ];
    node.disk.overwrite(file, Buffer.concat(frames));
  }
}

/** Changes a running node's state behind the apply seam's back, as a bug in it would. */
export function alterState(node: SimNode, priority = 99) {
  const { queues } = node.controller.state;
  queues.put({ ...queues.get('default')!, priority });
}
