import assert from 'node:assert/strict';
import { createActor, type Actor } from 'xstate';
import { controllerChart, type ControllerEvent } from '../../machines/controller.js';
import { implement, timersOn } from '../../machines/implement.js';
import type { Cancel } from '../../ports/clock.js';
import type { Done } from '../../ports/disk.js';
import { messageOf } from '../../protocol/errors.js';
import type { Status } from '../../protocol/status.js';
import { State } from '../../state/state.js';
import { isoTime } from '../../state/time.js';
import { createDirectory, probeDisk, setAside } from '../../wal/directory.js';
import { asideFolder, describeDamage, isShortage } from '../../wal/files.js';
import type { RecoveredLog } from '../../wal/recovery.js';
import { Census } from '../census.js';
import type { Ports } from '../contract.js';
import { EventFeed } from '../event-feed.js';
import { Meters } from '../meters.js';
import { Replica, type AppliedListener, type ReplicaHost } from '../replica.js';
import { Role } from '../role/role.js';
import type { Settings } from '../settings.js';
import { placeInLog, type PlaceInLog } from '../status.js';
import { replay } from './replay.js';
import { ReplacementOffer } from './replacement.js';
import { Scope } from './scope.js';
import { survey, type Survey } from './survey.js';

const diskRetryMs = 1000;
/**
 * A disk that fails this often in a row, and not for lack of room, gets a new log. If no majority grants that before
 * the errors are forgotten, the old log is tried again.
 */
const maxDiskErrors = 8;
const diskErrorMemoryMs = 15_000;

/** What the controller chart's names do. */
export class Lifecycle implements ReplicaHost {
  readonly actor: Actor<typeof controllerChart>;
  readonly census: Census;
  readonly meters = new Meters();
  readonly events = new EventFeed();
  readonly listeners = new Set<AppliedListener>();
  /** The first verdicts of this start; healing does not rewrite them. */
  readonly verdicts: Status['recovery'] = { log: null, state: null };
  mayFound: boolean;
  fence: string | null = null;
  healing: Status['healed'] = null;
  /** What is known while no log is open: where the last one stood, and its tokens, so that operators can still ask. */
  remnant: { readonly place?: PlaceInLog; readonly state: State } = { state: new State() };
  scope: Scope;
  replica: Replica | undefined;
  offer: ReplacementOffer | undefined;
  private endedScope: Scope | undefined;
  private oldFiles: string | null = null;
  private isLogDistrusted = false;
  private diskErrors = { count: 0, lastAt: -Infinity };
  /** What a new data directory would be given. */
  private newIncarnation: string;
  /** These two are held only until they are used, since they pin the log and the state as they were. */
  private surveyed: Survey | undefined;
  private recovered: RecoveredLog | undefined;

  /** Throws, before anything has started, if the directory is not ours. */
  constructor(
    readonly settings: Settings,
    readonly ports: Ports,
  ) {
    this.surveyed = survey(ports.disk, settings.name);
    this.mayFound = this.surveyed.kind !== 'corrupt';
    this.newIncarnation = ports.random.id();
    this.scope = this.newScope();
    this.actor = createActor(this.logic(), {
      id: 'controller',
      clock: timersOn(ports.clock),
    });
    this.census = new Census(this.actor, ports.clock);
    this.actor.subscribe({ error: (error) => ports.logger.error({ err: error }, 'the supervisor itself has failed') });
  }

  onApplied(listener: AppliedListener): Cancel {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  diverged(reason: string): void {
    this.actor.send({ type: 'diverged', reason });
  }

  healed(): void {
    this.actor.send({ type: 'healed' });
  }

  filesSetAside(folder: string): void {
    this.oldFiles = `${this.ports.disk.path}/${folder}`;
    if (this.fence === null && this.healing) this.healing = { ...this.healing, oldFiles: this.oldFiles };
  }

  private logic(): typeof controllerChart {
    const { settings, ports } = this;
    const send = (type: Exclude<ControllerEvent, { reason: string }>['type']) => (): void => this.actor.send({ type });
    // The root has no supervisor, so none of its actions may throw.
    const safely = (action: () => void) => (): void => {
      try {
        action();
      } catch (error) {
        this.fail(error);
      }
    };
    return implement(controllerChart, {
      delays: { diskRetry: diskRetryMs, diskStall: settings.diskStallMs, replacement: diskErrorMemoryMs },
      guards: {
        isLeader: () => this.replica?.role?.leadership !== undefined,
        mayReopenLog: () => !this.isLogDistrusted && this.recentDiskErrors() < maxDiskErrors,
      },
      actions: {
        openLog: safely(() => this.openLog()),
        replay: safely(() => this.replay()),
        startRole: safely(() => this.startRole()),
        stopRole: safely(() => this.replica?.role?.stop()),
        raiseFence: ({ event }) => 'reason' in event && this.raiseFence(event),
        liftFence: safely(() => this.liftFence()),
        distrustState: safely(() => this.opened().distrust(this.fence ?? '')),
        abandonReplica: safely(() => this.abandonReplica()),
        probeDisk: () => {
          const { disk } = this.scope.ports;
          this.endedScope?.whenDiskIdle(safely(() => probeDisk(disk, this.unlessFailed(send('diskWorks')))));
        },
        offerNewIncarnation: () => {
          this.newIncarnation = ports.random.id();
          this.offer = new ReplacementOffer(settings, this.newIncarnation, send('replaced'));
        },
        withdrawOffer: () => {
          this.offer?.withdraw();
          this.offer = undefined;
        },
        setFilesAside: safely(() => {
          const folder = asideFolder(ports.clock.now());
          ports.logger.warn({ folder }, 'the cluster has replaced this member; setting its old files aside');
          [this.mayFound, this.isLogDistrusted] = [false, false];
          this.filesSetAside(folder);
          setAside(this.scope.ports.disk, folder, this.unlessFailed(send('filesSetAside')));
        }),
        handOver: safely(() => this.opened().role?.handover.begin(undefined, send('handedOver'))),
        sealLog: safely(() => (this.replica ? this.replica.seal(send('sealed')) : send('sealed')())),
      },
    });
  }

  private openLog(): void {
    const { disk, logger } = this.scope.ports;
    const found = this.surveyed ?? survey(disk, this.settings.name);
    this.surveyed = undefined;
    if (found.kind === 'empty') {
      const identity = { name: this.settings.name, incarnation: this.newIncarnation };
      return createDirectory(
        disk,
        identity,
        this.unlessFailed(() => this.openLog()),
      );
    }
    if (found.kind === 'corrupt') {
      this.verdicts.log ??= 'CORRUPT';
      return this.actor.send({ type: 'corrupt', reason: `the log is CORRUPT: ${describeDamage(found.damage)}` });
    }
    const { torn, entries, snapshot } = found.recovered;
    const verdict = torn ? 'TRUNCATED' : 'CLEAN';
    this.verdicts.log ??= verdict;
    const detail = torn ? `: trimming a torn write (${describeDamage(torn)})` : '';
    logger.info(
      { verdict, snapshotLsn: snapshot?.lsn ?? 0, entries: entries.length },
      `the log is ${verdict}${detail}`,
    );
    this.recovered = found.recovered;
    this.replica = new Replica(this, this.scope, found);
    this.replica.store.wal.start(found.recovered, () => this.actor.send({ type: 'logOpened' }));
  }

  private replay(): void {
    const { recovered } = this;
    assert(recovered, 'there is no log to replay');
    this.recovered = undefined;
    if (recovered.standing.fence !== null) this.diverged(recovered.standing.fence);
    else replay(this.opened(), recovered, () => this.actor.send({ type: 'verified' }));
  }

  private startRole(): void {
    const replica = this.opened();
    replica.time.resume();
    replica.role = new Role(replica);
    replica.role.actor.start();
    replica.peers.maybeAnnounceCluster();
    replica.peers.refresh();
  }

  private raiseFence({ type, reason }: Extract<ControllerEvent, { reason: string }>): void {
    if (type === 'diverged') this.verdicts.state ??= 'DIVERGENT';
    if (this.fence === null) this.oldFiles = null;
    this.fence = reason;
    if (type === 'corrupt') this.isLogDistrusted = true;
    if (type === 'corrupt' || this.replica?.store.membership) this.mayFound = false;
    this.ports.logger.error({ fenced: true }, `this controller is fenced: ${reason}`);
  }

  private liftFence(): void {
    const replica = this.opened();
    const message = this.fence === null ? 'the state is CLEAN' : 'the fence is lifted';
    this.ports.logger.info({ verdict: 'CLEAN', appliedLsn: replica.state.appliedLsn }, message);
    if (this.fence === null) this.verdicts.state ??= 'CLEAN';
    else this.healing = { at: isoTime(this.ports.clock.now()), from: this.fence, oldFiles: this.oldFiles };
    this.fence = null;
    replica.isTrusted = true;
  }

  private abandonReplica(): void {
    const { replica, scope } = this;
    if (replica) this.remnant = { place: placeInLog(replica), state: tokensOf(replica.state) };
    this.replica = undefined;
    this.endedScope = scope;
    this.scope = this.newScope();
    scope.end();
    replica?.abandon();
  }

  private opened(): Replica {
    assert(this.replica, 'no log is open');
    return this.replica;
  }

  private newScope(): Scope {
    return new Scope(this.ports, (error) => this.fail(error));
  }

  private unlessFailed(next: () => void): Done {
    return (error) => (error ? this.fail(error) : next());
  }

  private fail(error: unknown): void {
    const isDisk = error instanceof Error && 'syscall' in error;
    if (!isDisk) this.ports.logger.error({ err: error }, 'an invariant is broken');
    if (!isDisk) this.isLogDistrusted = true;
    else if (!isShortage(error) && !this.actor.getSnapshot().matches({ fenced: 'probingDisk' }))
      this.diskErrors = { count: this.recentDiskErrors() + 1, lastAt: this.ports.clock.monotonic() };
    this.actor.send({ type: 'failed', reason: `${isDisk ? 'its disk failed' : 'it failed'}: ${messageOf(error)}` });
  }

  private recentDiskErrors(): number {
    const { count, lastAt } = this.diskErrors;
    return this.ports.clock.monotonic() - lastAt < diskErrorMemoryMs ? count : 0;
  }
}

function tokensOf({ tokens }: State): State {
  const state = new State();
  for (const text of tokens.texts()) state.tokens.load(text);
  return state;
}
