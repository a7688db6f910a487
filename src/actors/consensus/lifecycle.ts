import assert from 'node:assert/strict';
import { createActor, type Actor } from 'xstate';
import { controllerChart, type ControllerEvent } from '../../machines/controller.js';
import { implement, timersOn } from '../../machines/implement.js';
import type { Done } from '../../ports/disk.js';
import { messageOf } from '../../protocol/errors.js';
import type { Status } from '../../protocol/status.js';
import { isoTime } from '../../protocol/time.js';
import { createDirectory, probeDisk, setAside } from '../../wal/directory.js';
import { asideFolder, describeDamage, isShortage } from '../../wal/files.js';
import type { RecoveredLog } from '../../wal/recovery.js';
import { Census } from '../supervision/census.js';
import type { ConsensusSettings, Ports, ReplicatedState, StateMachine } from './contract.js';
import { Meters } from './meters.js';
import { Replacement } from './peers/formation.js';
import { replay, survey, type Survey } from './recovery.js';
import { Replica, type Host, type Observer } from './replica.js';
import { Scope } from './scope.js';
import { placeInLog, type PlaceInLog } from './status.js';

const diskRetryMs = 1000;
/**
 * After this many disk errors in a row, not counting lack of room, the node asks the cluster to replace it and its log.
 * If that has not happened within `diskErrorMemoryMs`, it reopens the old log.
 */
const maxDiskErrors = 8;
const diskErrorMemoryMs = 15_000;

/** Runs the controller chart: opens and checks the log, serves, fences, heals and stops. */
export class Lifecycle implements Host {
  readonly actor: Actor<typeof controllerChart>;
  readonly census: Census;
  readonly meters = new Meters();
  /** The first verdicts of this start; healing does not rewrite them. */
  readonly verdicts: Status['recovery'] = { log: null, state: null };
  mayFound: boolean;
  fence: string | null = null;
  healing: Status['healed'] = null;
  /** Where the last log stood when it was closed. */
  lastPlace: PlaceInLog | undefined;
  scope: Scope;
  replica: Replica | undefined;
  replacement: Replacement | undefined;
  private endedScope: Scope | undefined;
  private oldFiles: string | null = null;
  private isLogDistrusted = false;
  private diskErrors = { count: 0, lastAt: -Infinity };
  /** The incarnation that the next new data directory gets. */
  private newIncarnation: string;
  /** `surveyed` and `recovered` are dropped once used, since they keep the old log and state in memory. */
  private surveyed: Survey<ReplicatedState> | undefined;
  private recovered: RecoveredLog | undefined;

  /** Throws, before anything has started, if the directory is not ours. */
  constructor(
    readonly settings: ConsensusSettings,
    readonly ports: Ports,
    readonly machine: StateMachine,
    readonly observer: Observer,
  ) {
    this.surveyed = survey(ports.disk, machine.restore(), settings.name);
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

  snapshotInstalled(): void {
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
        startRole: safely(() => this.opened().startRole()),
        stopRole: safely(() => this.replica?.stopRole()),
        raiseFence: ({ event }) => 'reason' in event && this.raiseFence(event),
        liftFence: safely(() => this.liftFence()),
        distrustState: safely(() => this.opened().distrust(this.fence ?? '')),
        abandonReplica: safely(() => this.abandonReplica()),
        probeDisk: () => {
          const { disk } = this.scope;
          this.endedScope?.whenDiskIdle(safely(() => probeDisk(disk, this.unlessFailed(send('diskWorks')))));
        },
        greetAsNewIncarnation: () => {
          this.newIncarnation = ports.random.id();
          this.replacement = new Replacement(settings, this.newIncarnation, send('replaced'));
        },
        stopGreeting: () => {
          this.replacement?.withdraw();
          this.replacement = undefined;
        },
        setFilesAside: safely(() => {
          const folder = asideFolder(ports.clock.now());
          ports.logger.warn({ folder }, 'the cluster has replaced this member; setting its old files aside');
          [this.mayFound, this.isLogDistrusted] = [false, false];
          this.filesSetAside(folder);
          setAside(this.scope.disk, folder, this.unlessFailed(send('filesSetAside')));
        }),
        transferLeadership: safely(() => this.opened().role?.leadership?.transferTo(undefined, send('transferred'))),
        sealLog: safely(() => (this.replica ? this.replica.seal(send('sealed')) : send('sealed')())),
      },
    });
  }

  private openLog(): void {
    const { disk, logger } = this.scope;
    const found = this.surveyed ?? survey(disk, this.machine.restore(), this.settings.name);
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
    this.replica = new Replica(this.scope, this, found);
    this.replica.store.wal.start(found.recovered, () => this.actor.send({ type: 'logOpened' }));
  }

  private replay(): void {
    const { recovered } = this;
    assert(recovered, 'there is no log to replay');
    this.recovered = undefined;
    const { scope, commits, pump } = this.opened();
    if (recovered.metadata.fence !== null) this.diverged(recovered.metadata.fence);
    else replay(scope, commits, pump, recovered, () => this.actor.send({ type: 'verified' }));
  }

  private diverged(reason: string): void {
    this.actor.send({ type: 'diverged', reason });
  }

  private raiseFence({ type, reason }: Extract<ControllerEvent, { reason: string }>): void {
    if (type === 'diverged') this.verdicts.state ??= 'DIVERGENT';
    if (this.fence === null) this.oldFiles = null;
    this.fence = reason;
    if (type === 'corrupt') this.isLogDistrusted = true;
    if (type === 'corrupt' || this.replica?.store.hasDurableHistory) this.mayFound = false;
    this.ports.logger.error({ fenced: true }, `this controller is fenced: ${reason}`);
  }

  private liftFence(): void {
    const replica = this.opened();
    const message = this.fence === null ? 'the state is CLEAN' : 'the fence is lifted';
    this.ports.logger.info({ verdict: 'CLEAN', appliedLsn: replica.pump.state.appliedLsn }, message);
    if (this.fence === null) this.verdicts.state ??= 'CLEAN';
    else this.healing = { at: isoTime(this.ports.clock.now()), from: this.fence, oldFiles: this.oldFiles };
    this.fence = null;
    replica.pump.isTrusted = true;
  }

  private abandonReplica(): void {
    const { replica, scope } = this;
    if (replica) this.lastPlace = placeInLog(replica);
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
    return new Scope(this.settings, this.ports, {
      onFailure: (error) => this.fail(error),
      onDivergence: (reason) => this.diverged(reason),
    });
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
