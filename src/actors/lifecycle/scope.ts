import type { Clock } from '../../ports/clock.js';
import type { Disk, DiskFile } from '../../ports/disk.js';
import type { Connection, Network } from '../../ports/network.js';
import { succeed } from '../../protocol/result.js';
import type { Ports } from '../contract.js';

/**
 * The ports, lent for a while. Whatever a callback throws is reported rather than ending the process, and once the
 * scope has ended no callback runs at all, so nothing that it held can act on a later log.
 */
export class Scope {
  readonly ports: Ports;
  private hasEnded = false;
  private readonly files = new Set<DiskFile>();
  private diskCalls = 0;
  private onDiskIdle: (() => void) | undefined;

  constructor(
    ports: Ports,
    private readonly onFailure: (error: unknown) => void,
  ) {
    this.ports = {
      ...ports,
      clock: this.lendClock(ports.clock),
      disk: this.lendDisk(ports.disk),
      network: this.lendNetwork(ports.network),
    };
  }

  end(): void {
    this.hasEnded = true;
    for (const file of this.files) file.close();
  }

  /** A write that is still on its way could land in a log that has been opened again. */
  whenDiskIdle(task: () => void): void {
    if (this.diskCalls === 0) task();
    else this.onDiskIdle = task;
  }

  fail(error: unknown): void {
    if (!this.hasEnded) this.onFailure(error);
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
