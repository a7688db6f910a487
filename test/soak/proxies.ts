// A TCP proxy at each controller's advertised address. Peers and workers name themselves in their first WebSocket
// message, so one pair can be cut alone. Clients give no name, and are never cut.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { reservePorts } from '../../scripts/free-ports.js';
import { controllers, type Cut, type Direction, type Network } from './network.js';

/** The name in a dialler's first frame, from all that it has sent: undefined until that is whole, and '' if none. */
function diallerOf(sent: Buffer) {
  const headEnd = sent.indexOf('\r\n\r\n');
  if (headEnd < 0) return undefined;
  if (!/^GET \/v1\/(peer|worker) /.test(sent.toString('latin1', 0, headEnd))) return '';
  const frame = sent.subarray(headEnd + 4);
  if (frame.length < 8) return undefined;
  const shortLength = frame[1]! & 0x7f;
  const [length, maskAt] = shortLength === 126 ? [frame.readUInt16BE(2), 4] : [shortLength, 2];
  const masked = frame.subarray(maskAt + 4, maskAt + 4 + length);
  if (masked.length < length) return undefined;
  const text = Buffer.from(masked.map((byte, index) => byte ^ frame[maskAt + (index % 4)]!)).toString();
  return /"name":"(\w+)"/.exec(text)?.[1] ?? '';
}

export class Proxies implements Network {
  private readonly cuts = new Map<string, Cut>();
  /** One for each direction of each connection. */
  private readonly flushers = new Set<(losesHeld: boolean) => void>();
  private firstPort = 0;

  async open() {
    this.firstPort = await reservePorts();
    for (const name of controllers) await this.proxy(name, this.proxyPort(name), this.ownPort(name));
  }

  advertised(name: string) {
    return `127.0.0.1:${this.proxyPort(name)}`;
  }

  listening(name: string) {
    return `127.0.0.1:${this.ownPort(name)}`;
  }

  cut(directions: Direction[], cut: Cut) {
    for (const [from, to] of directions) this.cuts.set(`${from}>${to}`, cut);
  }

  heal(losesHeld: boolean) {
    this.cuts.clear();
    for (const flush of this.flushers) flush(losesHeld);
  }

  private proxyPort(name: string) {
    return this.firstPort + controllers.indexOf(name);
  }

  private ownPort(name: string) {
    return this.proxyPort(name) + controllers.length;
  }

  private async proxy(name: string, port: number, targetPort: number) {
    const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
      const far = connect({ host: '127.0.0.1', port: targetPort, noDelay: true, allowHalfOpen: true });
      let sent = Buffer.alloc(0);
      let dialler: string | undefined;
      near.on('data', (bytes) => (dialler ??= diallerOf((sent = Buffer.concat([sent, bytes])))));
      this.carry(near, far, () => `${dialler}>${name}`);
      this.carry(far, near, () => `${name}>${dialler}`);
    });
    await once(server.listen(port, '127.0.0.1'), 'listening');
  }

  private carry(source: Socket, sink: Socket, direction: () => string) {
    const held: Buffer[] = [];
    let hasEnded = false;
    const flush = (losesHeld: boolean) => {
      const cut = this.cuts.get(direction());
      if (cut === 'hold') return;
      if (cut === 'drop' || (losesHeld && held.length > 0)) [source, sink].forEach((socket) => socket.destroy());
      for (const bytes of held.splice(0)) if (sink.writable) sink.write(bytes);
      if (!hasEnded) return;
      this.flushers.delete(flush);
      sink.destroySoon();
    };
    const end = () => {
      hasEnded = true;
      flush(false);
    };
    this.flushers.add(flush);
    source.on('end', end).on('close', end).on('error', end);
    source.on('data', (bytes) => {
      held.push(bytes);
      flush(false);
    });
  }
}
