import type { Clock } from '../../ports/clock.js';
import type { Disk, DiskFile } from '../../ports/disk.js';
import type { Logger } from '../../ports/logger.js';
import type { Connection, Network } from '../../ports/network.js';
import type { Random } from '../../ports/random.js';
import { succeed, type Reply, type Result } from '../../protocol/result.js';
import type { ConsensusSettings, Ports } from './contract.js';

/** The two ways in which a controller can find that it must not trust itself. */
interface Alarms {
  /** The log can no longer be relied on: a failed disk or actor, or a broken invariant. */
  onFailure(error: unknown): void;
  /** The log is sound but the state is not. */
  onDivergence(reason: string): void;
}

/**
 * The settings and ports, as lent to the parts that work on one opened log. Whatever a callback throws raises an alarm
 * rather than ending the process. Once the scope has ended no callback runs, so nothing can act on a later log.
 */
export class Scope implements Ports {
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly logger: Logger;
  private hasEnded = false;
  private readonly files = new Set<DiskFile>();
  private diskCalls = 0;
  private onDiskIdle: (() => void) | undefined;

  /** Tasks on the `lasting` ports run even after the scope has ended. */
  constructor(
    readonly settings: ConsensusSettings,
    readonly lasting: Ports,
    private readonly alarms: Alarms,
  ) {
    this.clock = this.lendClock(lasting.clock);
    this.random = lasting.random;
    this.disk = this.lendDisk(lasting.disk);
    this.network = this.lendNetwork(lasting.network);
    this.logger = lasting.logger;
  }

  readonly fail = (error: unknown): void => {
    if (!this.hasEnded) this.alarms.onFailure(error);
  };

  diverge(reason: string): void {
    this.alarms.onDivergence(`the state is DIVERGENT: ${reason}`);
  }

  /** Calls out to an observer. If that throws, it is logged, and raises no alarm. */
  tell<T>(observer: (value: T) => void, value: T): void {
    try {
      observer(value);
    } catch (error) {
      this.logger.error({ err: error }, 'an observer failed');
    }
  }

  /** Replies after the step that decided the result, and even if that step ends this scope. */
  answer<T>(reply: Reply<T>, result: Result<T>): void {
    this.lasting.clock.defer(() => this.tell(reply, result));
  }

  end(): void {
    this.hasEnded = true;
    for (const file of this.files) file.close();
  }

  /** Runs `task` once this scope's disk calls are done. Reopening the log sooner could let a late write land in it. */
  whenDiskIdle(task: () => void): void {
    if (this.diskCalls === 0) task();
    else this.onDiskIdle = task;
  }

  lendConnection(connection: Connection): Connection {
    return {
      listen: (listener) =>
        connection.listen({
          onMessage: this.guard((text) => listener.onMessage(text)),
          onBytes: listener.onBytes && this.guard(() => listener.onBytes?.()),
          onClose: this.guard((reason) => listener.onClose(reason)),
        }),
      send: (text) => connection.send(text),
      close: (reason) => connection.close(reason),
    };
  }

  private guard<Args extends unknown[]>(callback: (...args: Args) => void): (...args: Args) => void {
    return (...args) => {
      if (this.hasEnded) return;
      try {
        callback(...args);
      } catch (error) {
        this.fail(error);
      }
    };
  }

  private track<Args extends unknown[]>(done: (...args: Args) => void): (...args: Args) => void {
    this.diskCalls++;
    return (...args) => {
      if (--this.diskCalls === 0 && this.onDiskIdle) this.onDiskIdle();
      else this.guard(done)(...args);
    };
  }

  private lendClock(clock: Clock): Clock {
    return {
      now: () => clock.now(),
      monotonic: () => clock.monotonic(),
      after: (delayMs, task) => clock.after(delayMs, this.guard(task)),
      defer: (task) => clock.defer(this.guard(task)),
    };
  }

  private lendNetwork(network: Network): Network {
    return {
      dial: (address, channel, reply) =>
        network.dial(
          address,
          channel,
          this.guard((result) => reply(result.ok ? succeed(this.lendConnection(result.value)) : result)),
        ),
    };
  }

  private lendDisk(disk: Disk): Disk {
    return {
      path: disk.path,
      list: () => disk.list(),
      size: (name) => disk.size(name),
      read: (name, position, length) => disk.read(name, position, length),
      rename: (from, to) => disk.rename(from, to),
      remove: (name) => disk.remove(name),
      syncDirectory: (done) => disk.syncDirectory(this.track(done)),
      open: (name) => {
        const file = disk.open(name);
        this.files.add(file);
        return {
          write: (bytes, position, done) => file.write(bytes, position, this.track(done)),
          truncate: (size, done) => file.truncate(size, this.track(done)),
          sync: (done) => file.sync(this.track(done)),
          close: () => this.files.delete(file) && file.close(),
        };
      },
    };
  }
}
