import { refuse, succeed, type Refusal, type Reply } from '../../../protocol/result.js';
import type { CommitEngine } from '../commit-engine.js';
import type { Scope } from '../scope.js';

const admitted = succeed(undefined);

/** Whether a leader takes requests. The role chart has it admit them, refuse them, or hold them for a moment. */
export class Admission {
  private mode: 'open' | 'holding' | Refusal = 'holding';
  private held: Reply[] = [];

  constructor(
    private readonly scope: Scope,
    private readonly commits: CommitEngine,
  ) {}

  get isOpen(): boolean {
    return this.mode === 'open';
  }

  /** A success is given only while requests are admitted, so the caller may append in the same turn. */
  enter(reply: Reply): void {
    const { maxPending } = this.commits;
    if (typeof this.mode !== 'string') reply(this.mode);
    else if (this.mode === 'open' && this.held.length === 0) reply(admitted);
    else if (this.held.length < maxPending) this.held.push(reply);
    else reply(refuse('not_ready', `${maxPending} requests are waiting for the leader, the most that --vcpus allows`));
  }

  hold(): void {
    this.mode = 'holding';
  }

  open(): void {
    this.mode = 'open';
    this.scope.clock.defer(() => {
      for (const reply of this.held.splice(0)) this.scope.tell((held) => this.enter(held), reply);
    });
  }

  shut(refusal: Refusal): void {
    this.mode = refusal;
    for (const reply of this.held.splice(0)) this.scope.answer(reply, refusal);
  }
}
