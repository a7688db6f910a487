// Virtual time and a network, fast enough that everything but a timer happens within `settleMs`.
import assert from 'node:assert/strict';
import type { Channel, Connection } from '../../src/ports/network.js';
import { SimNetwork } from '../sim/network.js';
import { SimRandom } from '../sim/random.js';
import { SimProcess, SimTime } from '../sim/time.js';

export const settleMs = 0.3;
export const instant = { low: 0.001, high: 0.001 };
export const addressOf = (name: string) => `${name}:7401`;

export class Stage {
  readonly time = new SimTime();
  readonly random = new SimRandom(1);
  readonly network = new SimNetwork(this.time, this.random.fork());
  readonly log: string[] = [];
  private readonly record = (_fields: object, message: string) => void this.log.push(message);
  readonly logger = { info: this.record, warn: this.record, error: this.record };

  constructor() {
    this.network.latencyMs = instant;
  }

  advance(ms = settleMs) {
    for (const limit = this.time.now + ms; this.time.step(limit););
  }

  until<T>(what: string, probe: () => T) {
    for (const limit = this.time.now + 20_000; ;) {
      const value = probe();
      if (value) return value;
      assert(this.time.step(limit), `no sign of ${what}`);
    }
  }

  dial(from: string, to: string, channel: Channel) {
    let connection: Connection | undefined;
    this.network
      .portFor(new SimProcess(from, this.time))
      .dial(addressOf(to), channel, (result) => (connection = result.ok ? result.value : undefined));
    return this.until(`a connection to ${to}`, () => connection);
  }

  assertLogged(pattern: RegExp) {
    assert.match(this.log.join('\n'), pattern);
  }
}

/** The test's end of a connection that carries the workers' protocol. */
export class Line<Incoming extends { type: string }, Outgoing> {
  readonly heard: Incoming[] = [];
  isOpen = true;

  constructor(private readonly connection: Connection) {
    connection.listen({
      onMessage: (text) => void this.heard.push(JSON.parse(text) as Incoming),
      onClose: () => (this.isOpen = false),
    });
  }

  has(type: Incoming['type']) {
    return this.heard.some((message) => message.type === type);
  }

  say(message: Outgoing) {
    this.connection.send(JSON.stringify(message));
  }

  close() {
    this.isOpen = false;
    this.connection.close('the script hangs up');
  }
}
