import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, release, totalmem, type } from 'node:os';

export function describeMachine(dataFolder: string): string {
  const fileSystem = execFileSync('df', ['--output=fstype', dataFolder], { encoding: 'utf8' }).split('\n')[1];
  return [
    `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}`,
    `${Math.round(totalmem() / 2 ** 30)} GiB`,
    fileSystem,
    `${type()} ${/^\d+\.\d+/.exec(release())?.[0]}`,
    `Node ${process.versions.node}`,
  ].join(', ');
}
