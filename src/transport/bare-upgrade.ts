// What ws needs of `node:http` to open a connection. The build puts it in that module's place in the commands that scripts
// call in loops, where loading and warming the real one would take a tenth of their time. Nothing else uses it.
import { EventEmitter } from 'node:events';
import { connect, type Socket } from 'node:net';

const maxHeadBytes = 16 * 1024;
const endOfHead = '\r\n\r\n';

interface UpgradeOptions {
  readonly host: string;
  readonly port: string | number;
  readonly path: string;
  readonly headers: Readonly<Record<string, string | number>>;
}

function headersIn(lines: readonly string[]): Record<string, string> {
  const pairs = lines.map((line) => line.split(':'));
  return Object.fromEntries(pairs.map(([name = '', ...value]) => [name.toLowerCase(), value.join(':').trim()]));
}

/** Emits `upgrade`, `response` or `error`, as a `ClientRequest` does. A response's body is the rest of the connection. */
class UpgradeRequest extends EventEmitter {
  private readonly socket: Socket;
  private received: Buffer = Buffer.alloc(0);

  constructor(private readonly options: UpgradeOptions) {
    super();
    this.socket = connect(Number(options.port), options.host);
    this.socket.on('error', (error) => this.emit('error', error));
    this.socket.on('data', this.onData).on('end', this.onHangUp);
  }

  end(): void {
    const { host, port, path, headers } = this.options;
    const authority = `${host.includes(':') ? `[${host}]` : host}:${port}`;
    const lines = Object.entries({ host: authority, ...headers }).map(([name, value]) => `${name}: ${value}`);
    this.socket.write([`GET ${path} HTTP/1.1`, ...lines].join('\r\n') + endOfHead);
  }

  destroy(error: Error): void {
    this.socket.destroy(error);
  }

  private readonly onHangUp = (): void => this.destroy(Object.assign(new Error('it hung up'), { code: 'ECONNRESET' }));

  private readonly onData = (bytes: Buffer): void => {
    const { socket } = this;
    const received = (this.received = Buffer.concat([this.received, bytes]));
    const text = received.toString('latin1', 0, maxHeadBytes);
    const headBytes = text.indexOf(endOfHead);
    const isHttp = 'HTTP/'.startsWith(text.slice(0, 'HTTP/'.length));
    if (!isHttp || (headBytes < 0 && text.length === maxHeadBytes))
      return this.destroy(new Error('its answer is not HTTP, so it may not be a controller'));
    if (headBytes < 0) return;

    const [status = '', ...lines] = text.slice(0, headBytes).split('\r\n');
    const head = { statusCode: Number(status.split(' ')[1]), headers: headersIn(lines) };
    const rest = received.subarray(headBytes + endOfHead.length);
    socket.off('data', this.onData).off('end', this.onHangUp);
    if (head.statusCode === 101) return void this.emit('upgrade', { ...head, socket }, socket, rest);
    socket.pause().unshift(rest);
    this.emit('response', Object.assign(socket, head));
  };
}

export function request(options: UpgradeOptions): UpgradeRequest {
  return new UpgradeRequest(options);
}
