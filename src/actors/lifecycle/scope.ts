import type { Clock } from '../../ports/clock.js';
import type { Disk } from '../../ports/disk.js';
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
  }

  fail(error: unknown): void {
    if (!this.hasEnded) this.onFailure(error);
  }

  lendConnection(connection: Connection): Connection {
    return {
      listen: (listener) =>
        connection.listen({
          onMessage: this.guard((text) => listener.onMessage(text)),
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
      syncDirectory: (done) => disk.syncDirectory(this.guard(done)),
      open: (name) => {
        const file = disk.open(name);
        return {
          write: (bytes, position, done) => file.write(bytes, position, this.guard(done)),
          truncate: (size, done) => file.truncate(size, this.guard(done)),
          sync: (done) => file.sync(this.guard(done)),
          close: () => file.close(),
        };
      },
    };
  }
}
