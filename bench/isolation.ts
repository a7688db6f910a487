import { spawnSync } from 'node:child_process';
import { networkInterfaces } from 'node:os';

export type CommandLine = readonly [string, ...string[]];

export const isRoot = process.getuid?.() === 0;

const unshare: CommandLine = [
  'unshare',
  ...(isRoot ? [] : ['--user', '--map-current-user', '--keep-caps']),
  ...['--net', '--mount', '--pid', '--fork', '--mount-proc', '--kill-child'],
  // Slurm resolves addresses with AI_ADDRCONFIG, for which 127.0.0.1 does not count as having IPv4.
  ...['sh', '-c', 'PATH=$PATH:/usr/sbin; ip link set lo up && ip addr add 127.0.0.2/8 dev lo && "$@"', 'sh'],
];

/** Wraps a command so that it sees only loopback and nothing outlives it, if this machine allows that. */
export function isolated(commandLine: CommandLine): CommandLine {
  const [program, ...args] = unshare;
  return spawnSync(program, [...args, 'true']).status === 0 ? [...unshare, ...commandLine] : commandLine;
}

export function seesOnlyLoopback(): boolean {
  return Object.keys(networkInterfaces()).join() === 'lo';
}
