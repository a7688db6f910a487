import { availableParallelism, hostname } from 'node:os';
import type { PeerAddress } from '../../actors/consensus/contract.js';
import { defaultSettings, type Settings } from '../../actors/settings.js';
import type { Endpoint } from '../../protocol/address.js';
import { UsageError } from '../failure.js';
import { endpoint } from '../input/values.js';
import { stateThatFits } from './heap.js';
import type { DaemonFlags } from './lifetime.js';
import { checkedName } from './names.js';
import type { TlsFlags } from './tls.js';

export interface ControllerFlags extends DaemonFlags, TlsFlags {
  readonly data: string;
  readonly id?: string;
  readonly listen?: string;
  readonly advertise?: string;
  readonly peers?: PeerAddress[];
  readonly join?: string;
  readonly tokenFile?: string;
  readonly vcpus?: number;
  readonly commitTimeout?: number;
  readonly workerGrace?: number;
  readonly snapshotEvery?: number;
  readonly maxJobs?: number;
  readonly maxState?: number;
  readonly retention?: number;
  readonly hooks?: string;
  readonly mailCommand?: string;
}

const defaultListen = '127.0.0.1:7401';
const wildcardHosts = ['0.0.0.0', '::'];

/** Nobody can dial a wildcard. */
function reachable(listen: string): string {
  const { host, port } = endpoint(listen);
  return wildcardHosts.includes(host) ? `${hostname()}:${port}` : listen;
}

export function settingsFrom(flags: ControllerFlags): { settings: Omit<Settings, 'secret'>; listen: Endpoint } {
  const { id, peers = [], join = null } = flags;
  if (id === undefined && (flags.peers || join)) {
    throw new UsageError(`${join ? '--join' : '--peers'} needs --id, to say which controller this is`);
  }
  const name = checkedName(id ?? 'c1', '--id');
  const names = peers.map((peer) => checkedName(peer.name, '--peers'));
  const own = peers.find((peer) => peer.name === name);
  if (flags.peers && !own) throw new UsageError(`--peers must include ${name} itself, but lists ${names.join(', ')}`);

  const listen = flags.listen ?? own?.address ?? defaultListen;
  const settings: Omit<Settings, 'secret'> = {
    ...defaultSettings,
    name,
    address: flags.advertise ?? own?.address ?? reachable(listen),
    peers,
    join,
    vcpus: flags.vcpus ?? availableParallelism(),
    commitTimeoutMs: flags.commitTimeout ?? defaultSettings.commitTimeoutMs,
    workerGraceMs: flags.workerGrace ?? defaultSettings.workerGraceMs,
    snapshotEvery: flags.snapshotEvery ?? defaultSettings.snapshotEvery,
    maxJobs: flags.maxJobs ?? defaultSettings.maxJobs,
    maxStateBytes: flags.maxState ?? stateThatFits(),
    retentionMs: flags.retention ?? defaultSettings.retentionMs,
  };
  return { settings, listen: endpoint(listen) };
}
