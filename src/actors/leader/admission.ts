import { refuse, succeed, type Refusal, type Reply } from '../../protocol/result.js';
import type { Replica } from '../replica.js';

const admitted = succeed(undefined);

/** The door to a leader. The role chart opens it, shuts it, or makes requests wait a moment outside. */
export class Admission {
  private door: 'open' | 'holding' | Refusal = 'holding';
  private held: Reply[] = [];

  constructor(private readonly replica: Replica) {}

  get isOpen(): boolean {
    return this.door === 'open';
  }

  /** A success is given only while the door is open, so the caller may append in the same turn. */
  enter(reply: Reply): void {
    const { maxPending } = this.replica.commits;
    if (typeof this.door !== 'string') reply(this.door);
    else if (this.door === 'open' && this.held.length === 0) reply(admitted);
    else if (this.held.length < maxPending) this.held.push(reply);
    else reply(refuse('not_ready', `${maxPending} requests are waiting for the leader, the most that --vcpus allows`));
  }

  hold(): void {
    this.door = 'holding';
  }

  open(): void {
    this.door = 'open';
    this.replica.ports.clock.defer(() => {
      for (const reply of this.held.splice(0)) this.replica.tell((held) => this.enter(held), reply);
    });
  }

  shut(refusal: Refusal): void {
    this.door = refusal;
    for (const reply of this.held.splice(0)) this.replica.answer(reply, refusal);
  }
}
