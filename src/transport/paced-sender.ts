import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { piecesOf } from '../protocol/sliced.js';

/** About how much text one connection encodes and writes before other work gets a turn. */
const turnCharacters = 512 * 1024;

/** Writes a socket's messages in order, and spreads a long message or a burst of them over several turns. */
export class PacedSender {
  /** `sendBufferBytes` bounds these. */
  private readonly fragments: { readonly text: string; readonly isLast: boolean }[] = [];
  private waitingCharacters = 0;
  private sentCharacters = 0;

  constructor(
    private readonly socket: WebSocket,
    private readonly stream: Duplex,
    private readonly gathers = false,
  ) {}

  /** What has not been encoded yet counts a byte for each character. */
  get unsentBytes(): number {
    return this.socket.bufferedAmount + this.waitingCharacters;
  }

  send(text: string): void {
    if (this.fragments.length === 0 && this.sentCharacters + text.length <= turnCharacters)
      return this.write(text, true);
    if (this.fragments.length === 0) setImmediate(() => this.sendSome());
    const pieces = [...piecesOf(text, turnCharacters)];
    const last = pieces.pop() ?? '';
    this.fragments.push(...pieces.map((piece) => ({ text: piece, isLast: false })), { text: last, isLast: true });
    this.waitingCharacters += text.length;
  }

  /** Before a close. */
  sendRest(): void {
    this.sendSome(Infinity);
  }

  private sendSome(characters = turnCharacters): void {
    if (this.socket.readyState !== this.socket.OPEN) this.fragments.length = 0;
    for (let left = characters, next; left > 0 && (next = this.fragments.shift()); left -= next.text.length) {
      this.waitingCharacters -= next.text.length;
      this.write(next.text, next.isLast);
    }
    if (this.fragments.length > 0) setImmediate(() => this.sendSome());
  }

  /** A task's messages share one write at its end. Unless it `gathers`, the first goes at once. */
  private write(text: string, fin: boolean): void {
    if (this.gathers) this.corkForTask();
    this.socket.send(text, { fin });
    this.sentCharacters += text.length;
    this.corkForTask();
  }

  private corkForTask(): void {
    if (this.stream.writableCorked > 0) return;
    this.stream.cork();
    process.nextTick(() => {
      this.sentCharacters = 0;
      this.stream.uncork();
    });
  }
}
