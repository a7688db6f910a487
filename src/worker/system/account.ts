// The Unix account that a job runs as.
import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { accessSync, constants, fchownSync, type Stats } from 'node:fs';
import { userInfo } from 'node:os';
import type { Clock } from '../../ports/clock.js';
import { secretOwner } from '../../protocol/tokens.js';
import { unless } from './files.js';

/** A name service can hang, and the worker waits for it. */
const toolTimeoutMs = 5000;
const getentNotFound = 2;
/** A lookup costs more processes than a job does, so a run of launches shares one. */
const rememberAccountsMs = 2000;

/** What Node's types leave optional for the sake of Windows. */
const posix = process as Required<NodeJS.Process>;

export interface Account {
  readonly name: string;
  readonly home: string;
  /** Put before a command, it runs the command as this account. */
  readonly prefix: readonly string[];
  /** Runs `action`, which must be synchronous, with only this account's rights to files. */
  act<T>(action: () => T): T;
  /** Apart from `act`, since access(2) goes by the real uid. */
  mayExecute(path: string, stats: Stats): boolean;
  /** Makes an open file this account's. */
  own(descriptor: number): void;
}

export class Accounts {
  readonly worker = workerAccount();
  /** By owner. It is emptied every `rememberAccountsMs`, which bounds it too. */
  private readonly recent = new Map<string, Account>();
  private emptiedAt = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Throws if that owner's jobs may not run at all. */
  of(owner: string): Account {
    if (this.clock.monotonic() - this.emptiedAt > rememberAccountsMs) {
      this.recent.clear();
      this.emptiedAt = this.clock.monotonic();
    }
    const account = this.recent.get(owner) ?? ownerAccount(owner) ?? this.worker;
    this.recent.set(owner, account);
    return account;
  }
}

function workerAccount(): Account {
  // A container can run as a uid that has no account.
  const entry = unless(['ERR_SYSTEM_ERROR'], () => userInfo());
  return {
    name: entry?.username ?? process.env.USER ?? String(posix.getuid()),
    home: process.env.HOME ?? entry?.homedir ?? '/',
    prefix: [],
    act: (action) => action(),
    mayExecute: (path) => unless(['EACCES'], () => accessSync(path, constants.X_OK) ?? true) ?? false,
    own: () => {},
  };
}

/** Undefined if the job runs as the worker does. Throws if it may not run at all. */
function ownerAccount(owner: string): Account | undefined {
  if (posix.geteuid() !== 0 || owner === secretOwner) return undefined;
  const entry = runTool(['/usr/bin/getent', 'passwd', '--', owner], [0, getentNotFound]).stdout;
  const [name, , uid, gid, , home] = entry.split(':');
  // getent takes a number for a uid, so the name must match too.
  if (name !== owner || !uid || !gid) throw new Error(`this worker has no Unix account named ${JSON.stringify(owner)}`);
  if (Number(uid) === 0) throw new Error(`the account ${name} has uid 0; only the cluster secret runs jobs as root`);
  const groups = runTool(['/usr/bin/id', '-G', '--', name], [0]).stdout.trim().split(' ').map(Number);
  return otherAccount(name, home || '/', { uid: Number(uid), gid: Number(gid), groups });
}

interface Ids {
  readonly uid: number;
  readonly gid: number;
  readonly groups: number[];
}

function otherAccount(name: string, home: string, ids: Ids): Account {
  const { uid, gid, groups } = ids;
  const options = [`--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups.join()}`, '--inh-caps=-all'];
  const prefix = ['/usr/bin/setpriv', ...options, '--'];
  const verdicts = new Map<string, boolean>();
  return {
    name,
    home,
    prefix,
    act: (action) => withEffectiveIds(ids, action),
    mayExecute(path, { ino, ctimeMs }) {
      // Any change to a file's rights changes its ctime.
      const file = `${ino} ${ctimeMs} ${path}`;
      const verdict = verdicts.get(file) ?? runTool([...prefix, '/usr/bin/test', '-x', path], [0, 1]).status === 0;
      verdicts.set(file, verdict);
      return verdict;
    },
    own: (descriptor) => fchownSync(descriptor, uid, gid),
  };
}

/** The real and saved uids stay root's, so the account can neither signal nor trace the worker meanwhile. */
function withEffectiveIds<T>({ uid, gid, groups }: Ids, action: () => T): T {
  const before = { gid: posix.getegid(), groups: posix.getgroups() };
  try {
    posix.setgroups(groups);
    posix.setegid(gid);
    posix.seteuid(uid);
    return action();
  } finally {
    posix.seteuid(0);
    posix.setegid(before.gid);
    posix.setgroups(before.groups);
  }
}

/** With an empty environment, since the worker's own may hold its token. */
function runTool([tool = '', ...rest]: readonly string[], statuses: readonly number[]): SpawnSyncReturns<string> {
  const result = spawnSync(tool, rest, { env: {}, encoding: 'utf8', timeout: toolTimeoutMs, killSignal: 'SIGKILL' });
  if (result.status !== null && statuses.includes(result.status)) return result;
  throw new Error(`${tool} failed: ${result.error?.message ?? result.stderr.trim()}`);
}
