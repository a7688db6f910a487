import assert from 'node:assert/strict';
import type { Cancel } from '../../ports/clock.js';
import { refuse, succeed, type Reply, type Result } from '../../protocol/result.js';
import type { Member } from '../../raft/membership.js';
import type { Replica } from '../replica.js';
import type { Role } from './role.js';

export const deposed = refuse('no_leader', 'this controller no longer leads');

/** A request to give leadership away. It outlives the term, since only the next one can tell how it went. */
export class Handover {
  private request: { target: Member; reply: Reply<string>; cancelDeadline: Cancel } | undefined;

  constructor(
    private readonly replica: Replica,
    private readonly role: Role,
  ) {}

  get target(): Member {
    assert(this.request, 'a transfer has no target');
    return this.request.target;
  }

  /** Replies with the new leader's name. With no `name`, picks the voter that is furthest along. */
  begin(name: string | undefined, reply: Reply<string>): void {
    const { settings, ports, answer } = this.replica;
    const { leadership } = this.role;
    if (!leadership) return answer(reply, deposed);
    if (name === settings.name) return answer(reply, succeed(name));
    if (this.request) return answer(reply, refuse('not_ready', 'leadership is being transferred already'));
    const target = leadership.standbys.successor(name);
    if (!target) {
      const who = name === undefined ? 'no other voter is' : `${name} is not a voter that is`;
      return answer(reply, refuse('conflict', `${who} connected and up to date`));
    }
    if (!this.role.actor.getSnapshot().can({ type: 'transfer' }))
      return answer(reply, refuse('not_ready', 'this leader cannot commit yet, so it cannot hand over'));
    const gaveUp = refuse('conflict', `${target.name} did not take over within an election timeout`);
    // By then the chart has resumed writes, unless the target has deposed us and not yet won.
    const cancelDeadline = ports.clock.after(settings.electionTimeoutMs + settings.heartbeatMs, () =>
      this.finish(this.role.leadership ? gaveUp : deposed),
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
    this.replica.answer(this.request.reply, result);
    this.request = undefined;
  }
}
