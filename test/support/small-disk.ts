import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import type { Sandbox } from './process-cluster.js';

const sizeBytes = 16 * 1024 * 1024;

/** Mounts an empty tmpfs on `folder`, in a mount namespace that ends with the sandbox. Only `launcher` leads there. */
export async function smallDisk(sandbox: Sandbox, folder: string) {
  assert.equal(process.getuid!(), 0, 'this test mounts a file system, so it must run as root');
  mkdirSync(folder, { recursive: true });
  const script = `mount -t tmpfs -o size=${sizeBytes},mode=700 tmpfs "$0" && echo mounted && exec cat`;
  const holder = sandbox.spawn(['unshare', '--mount', '--propagation', 'private', 'sh', '-c', script, folder]);
  await holder.printed(/^mounted$/m);
  const wrapper = ['nsenter', `--target=${holder.child.pid}`, '--mount'];
  const ballast = `/proc/${holder.child.pid}/root${folder}/ballast`;
  return {
    launcher: { wrapper },
    fill: () => assert.throws(() => writeFileSync(ballast, Buffer.alloc(sizeBytes + 1)), { code: 'ENOSPC' }),
    free: () => rmSync(ballast),
    unmount: async () => assert.equal((await sandbox.spawn([...wrapper, 'umount', folder]).ended).code, 0),
  };
}
