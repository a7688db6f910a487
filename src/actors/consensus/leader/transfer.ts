import assert from 'node:assert/strict';
import type { Actor } from 'xstate';
import { roleChart } from '../../../machines/role.js';
import type { Cancel } from '../../../ports/clock.js';
import { refuse, succeed, type Reply, type Result } from '../../../protocol/result.js';
import type { Member } from '../../../raft/membership.js';
import type { Scope } from '../scope.js';
import type { Standbys } from './standbys.js';

export const deposed = refuse('no_leader', 'this controller no longer leads');

/** A request to give leadership away. It outlives the term, since only the next one can tell how it went. */
export class Transfer {
  private request: { target: Member; reply: Reply<string>; cancelDeadline: Cancel } | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly role: Actor<typeof roleChart>,
  ) {}

  get target(): Member {
    assert(this.request, 'a transfer has no target');
    return this.request.target;
  }

  /** Replies with the new leader's name. With no `name`, picks the voter that is furthest along. */
  begin(standbys: Standbys, name: string | undefined, reply: Reply<string>): void {
    const { scope } = this;
    if (name === scope.settings.name) return scope.answer(reply, succeed(name));
    if (this.request) return scope.answer(reply, refuse('not_ready', 'leadership is being transferred already'));
    const target = standbys.successor(name);
    if (!target) {
      const who = name === undefined ? 'no other voter is' : `${name} is not a voter that is`;
      return scope.answer(reply, refuse('conflict', `${who} connected and up to date`));
    }
    if (!this.role.getSnapshot().can({ type: 'transfer' }))
      return scope.answer(reply, refuse('not_ready', 'this leader cannot commit yet, so it cannot hand over'));
    const gaveUp = refuse('conflict', `${target.name} did not take over within an election timeout`);
    // By then the chart has resumed writes, unless the target has deposed us and not yet won.
    const cancelDeadline = scope.clock.after(scope.settings.electionTimeoutMs + scope.settings.heartbeatMs, () =>
      this.finish(this.role.getSnapshot().matches('leader') ? gaveUp : deposed),
    );
    this.request = { target, reply, cancelDeadline };
    this.role.send({ type: 'transfer' });
  }

  leaderIs(name: string): void {
    this.finish(name === this.request?.target.name ? succeed(name) : deposed);
  }

  abandon(): void {
    this.finish(deposed);
  }

  private finish(result: Result<string>): void {
    if (!this.request) return;
    this.request.cancelDeadline();
    this.scope.answer(this.request.reply, result);
    this.request = undefined;
  }
}
