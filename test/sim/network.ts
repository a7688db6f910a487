import type { Channel, Connection, Listener, Network } from '../../src/ports/network.js';
import { refuse, succeed } from '../../src/protocol/result.js';
import type { SimRandom } from './random.js';
import type { SimProcess, SimTime } from './time.js';

const dialTimeoutMs = 2000;
const pingTimeoutMs = 10_000;

type Packet = { text: string } | { closing: string };

/** One end of a connection, with the packets on their way to it. */
class End implements Connection {
  other!: End;
  isOpen = true;
  readonly inbound: Packet[] = [];
  lastArrivalAt = 0;
  private listener: Listener | undefined;

  constructor(
    private readonly network: SimNetwork,
    readonly process: SimProcess,
    readonly channel: Channel,
  ) {}

  listen(listener: Listener) {
    this.listener = listener;
  }

  send(text: string) {
    if (this.isOpen) this.network.carry(this, { text });
  }

  close(reason: string) {
    if (this.isOpen) this.network.carry(this, { closing: reason });
    this.shut();
  }

  take(packet: Packet) {
    this.process.run(() => {
      if (!this.isOpen) return;
      if ('text' in packet) return this.listener?.onMessage(packet.text);
      this.shut();
      this.listener?.onClose(packet.closing);
    });
  }

  shut() {
    this.isOpen = false;
    this.network.ends.delete(this);
  }
}

/** Streams between hosts. As with TCP, a cut holds packets back rather than losing them, until pings give up. */
export class SimNetwork {
  latencyMs = { low: 0.1, high: 0.5 };
  readonly ends = new Set<End>();
  /** By receiving host. */
  readonly bytesPerMs = new Map<string, number>();
  /** Sees each message as it is sent. */
  onSend: ((from: string, to: string, channel: Channel, text: string) => void) | undefined;
  private readonly cuts = new Map<string, number>();
  private readonly servers = new Map<
    string,
    { process: SimProcess; accept(channel: Channel, end: Connection): void }
  >();

  constructor(
    private readonly time: SimTime,
    private readonly random: SimRandom,
  ) {}

  serve(address: string, process: SimProcess, accept: (channel: Channel, connection: Connection) => void) {
    this.servers.set(address, { process, accept });
  }

  portFor(process: SimProcess): Network {
    return {
      dial: (address, channel, reply) => {
        let isPending = true;
        const answer = (result: Parameters<typeof reply>[0]) =>
          process.run(() => {
            if (!isPending) return void (result.ok && result.value.close('too late'));
            isPending = false;
            reply(result);
          });
        const cancelTimeout = this.time.after(dialTimeoutMs, () => answer(refuse('leader_unreachable', 'no answer')));
        this.time.after(this.latency() * 3, () => {
          const server = this.servers.get(address);
          const host = address.split(':')[0]!;
          if (this.isCut(process.host, host) || this.isCut(host, process.host) || server?.process.isPaused) return;
          if (!process.isAlive) return;
          cancelTimeout();
          if (!server?.process.isAlive) return answer(refuse('leader_unreachable', 'connection refused'));
          const [near, far] = [new End(this, process, channel), new End(this, server.process, channel)];
          [near.other, far.other] = [far, near];
          this.ends.add(near).add(far);
          answer(succeed(near));
          server.process.run(() => server.accept(channel, far));
        });
        return () => void (isPending = false);
      },
    };
  }

  isCut(from: string, to: string) {
    return this.cuts.has(`${from}>${to}`);
  }

  /** One direction only. */
  cut(from: string, to: string) {
    const key = `${from}>${to}`;
    if (this.cuts.has(key)) return;
    const since = this.time.now;
    this.cuts.set(key, since);
    this.time.after(pingTimeoutMs, () => {
      if (this.cuts.get(key) !== since) return;
      this.closeAt(from, to);
      this.closeAt(to, from);
    });
  }

  heal(isHealed: (from: string, to: string) => boolean = () => true) {
    for (const key of [...this.cuts.keys()])
      if (isHealed(...(key.split('>') as [string, string]))) this.cuts.delete(key);
    for (const end of [...this.ends]) this.time.after(this.latency(), () => this.drain(end));
  }

  /** Ends `host`'s side of its connections with `other`, whose side stays open, unaware, until its pings fail. */
  closeAt(host: string, other: string) {
    for (const end of [...this.ends]) {
      if (end.process.host !== host || end.other.process.host !== other) continue;
      end.take({ closing: 'connection reset' });
      this.time.after(pingTimeoutMs, () => end.other.take({ closing: 'no answer to pings' }));
    }
  }

  /** A process has ended. If its machine lives, the kernel closes its sockets; if not, nobody says a word. */
  release(process: SimProcess, isSilent: boolean) {
    for (const end of [...this.ends]) {
      if (end.process !== process) continue;
      if (!isSilent) end.close('the process ended');
      end.shut();
      this.time.after(pingTimeoutMs, () => end.other.take({ closing: 'no answer to pings' }));
    }
  }

  carry(from: End, packet: Packet) {
    const to = from.other;
    const text = 'text' in packet ? packet.text : undefined;
    if (text !== undefined) this.onSend?.(from.process.host, to.process.host, from.channel, text);
    const sendingMs = (text?.length ?? 0) / (this.bytesPerMs.get(to.process.host) ?? 100_000);
    to.lastArrivalAt = Math.max(to.lastArrivalAt + 0.001, this.time.now + this.latency()) + sendingMs;
    this.time.after(to.lastArrivalAt - this.time.now, () => {
      if (to.isOpen) to.inbound.push(packet);
      this.drain(to);
    });
  }

  latency() {
    return this.random.between(this.latencyMs.low, this.latencyMs.high);
  }

  private drain(end: End) {
    if (!this.isCut(end.other.process.host, end.process.host))
      for (const packet of end.inbound.splice(0)) end.take(packet);
  }
}
