import { everydayGroups } from './everyday.js';
import type { Group } from './program.js';

export const allGroups: readonly Group[] = [
  ...everydayGroups,
  [['login', 'logout'], () => import('./commands/login.js')],
  [['cluster'], () => import('./commands/cluster.js')],
  [['wal'], () => import('./commands/wal.js')],
  [['events'], () => import('./commands/events.js')],
  [['inspect'], () => import('./commands/inspect.js')],
  [['token'], () => import('./commands/token.js')],
  [['slurm'], () => import('../slurm/main.js')],
  [['dev', 'controller', 'worker'], () => import('./commands/daemons.js')],
  [['completion'], async () => (await import('./commands/completion.js')).completing(allGroups)],
];
