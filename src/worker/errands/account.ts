// The Unix account that a job runs as.
import { fchownSync } from 'node:fs';
import { userInfo } from 'node:os';
import { secretOwner } from '../../protocol/roles.js';
import { unless } from '../system/files.js';
import { findAccount, setEffectiveIdsOfThread, type Ids } from '../system/libc.js';

/** A lookup can cost more than a job does, so a run of launches shares one. */
const rememberAccountsMs = 2000;

/** What Node's types leave optional for the sake of Windows. */
const posix = process as Required<NodeJS.Process>;

export interface Account {
  readonly name: string;
  readonly home: string;
  /** Put before a command, it runs the command as this account. Empty for the worker's own. */
  readonly prefix: readonly string[];
  /** Runs `action`, which must be synchronous, with only this account's rights to files. */
  act<T>(action: () => T): T;
  /** Makes an open file this account's. */
  own(descriptor: number): void;
}

const workerIds: Ids = { uid: posix.geteuid(), gid: posix.getegid(), groups: posix.getgroups() };
/** By owner. It is emptied every `rememberAccountsMs`, which bounds it too. */
const recent = new Map<string, Account>();
let emptiedAt = -Infinity;

export function runsAsWorker(owner: string): boolean {
  return workerIds.uid !== 0 || owner === secretOwner;
}

/** Throws if that owner's jobs may not run at all. */
export function accountOf(owner: string): Account {
  if (performance.now() - emptiedAt > rememberAccountsMs) {
    recent.clear();
    emptiedAt = performance.now();
  }
  const account = recent.get(owner) ?? (runsAsWorker(owner) ? workerAccount() : otherAccount(owner));
  recent.set(owner, account);
  return account;
}

function workerAccount(): Account {
  // A container can run as a uid that has no account.
  const entry = unless(['ERR_SYSTEM_ERROR'], () => userInfo());
  return {
    name: entry?.username ?? process.env.USER ?? String(workerIds.uid),
    home: process.env.HOME ?? entry?.homedir ?? '/',
    prefix: [],
    act: (action) => action(),
    own: () => {},
  };
}

function otherAccount(name: string): Account {
  const found = findAccount(name);
  if (found?.name !== name) throw new Error(`this worker has no Unix account named ${JSON.stringify(name)}`);
  const { uid, gid, groups, home } = found;
  if (uid === 0) throw new Error(`the account ${name} has uid 0; only the cluster secret runs jobs as root`);
  const options = [`--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups.join()}`, '--inh-caps=-all'];
  return {
    name,
    home: home || '/',
    prefix: ['/usr/bin/setpriv', ...options, '--'],
    act(action) {
      // The real and saved uids stay root's, so the account can neither signal nor trace the keeper meanwhile.
      try {
        setEffectiveIdsOfThread(found);
        return action();
      } finally {
        setEffectiveIdsOfThread(workerIds);
      }
    },
    own: (descriptor) => fchownSync(descriptor, uid, gid),
  };
}
