// Looks at each controller after every task that it runs, and at every message between controllers.
import { crc32 } from 'node:zlib';
import type { Replica } from '../../../src/actors/consensus/replica.js';
import { applyCommittedEntry } from '../../../src/state/apply.js';
import type { State } from '../../../src/state/state.js';
import type { SimNode } from '../node.js';
import { DurableLogs } from './disks.js';
import type { History } from './history.js';
import type { Report } from './report.js';

interface Seen {
  committedLsn: number;
  appliedLsn: number;
}

const stateOf = ({ pump }: Replica) => pump.state as State;

function fingerprint(replica: Replica) {
  const state = stateOf(replica);
  let sum = state.nextJobId;
  for (const table of state.tables.values()) for (const text of table.texts()) sum += crc32(text);
  return sum;
}

export class ConsensusChecker {
  private readonly disks = new DurableLogs();
  private readonly leaders = new Map<number, string>();
  private readonly states = new Map<number, number>();
  private readonly events = new Map<number, string>();
  /** The last vote that each incarnation has sent, and the highest term in which it has acknowledged anything. */
  private readonly promises = new Map<string, { term: number; votedFor?: string | null }>();
  /** A replica is one opened log: it ends with its process, or when its node returns as a new incarnation. */
  private readonly seen = new WeakMap<Replica, Seen>();

  constructor(
    private readonly history: History,
    private readonly report: Report,
  ) {}

  started(node: SimNode) {
    const { report, history } = this;
    let last = { state: node.controller.state, lsn: Infinity };
    this.disks.watch(node.disk);
    node.controller.onPublished((batch) => {
      const { state } = node.controller;
      for (const { lsn, events } of batch) {
        report.require(
          state !== last.state || last.lsn === Infinity || lsn === last.lsn + 1,
          `${node.name} applied ${lsn} after ${last.lsn}`,
        );
        report.require(lsn <= history.lastLsn, `${node.name} announced entry ${lsn} before it committed`);
        const text = JSON.stringify(events);
        report.require((this.events.get(lsn) ?? text) === text, `${node.name} has other events at ${lsn}`);
        this.events.set(lsn, text);
        last = { state, lsn };
      }
    });
  }

  stepped(node: SimNode) {
    const { replica } = node.controller.consensus.lifecycle;
    if (!replica) return;
    const { store, commits } = replica;
    const [{ identity }, state] = [store, stateOf(replica)];
    const seen = this.seen.get(replica) ?? { committedLsn: 0, appliedLsn: 0 };
    const now = { committedLsn: commits.committedLsn, appliedLsn: state.appliedLsn };
    this.seen.set(replica, now);

    if (replica.role?.leadership) {
      const leader = this.leaders.get(store.term) ?? identity.incarnation;
      this.leaders.set(store.term, leader);
      if (leader !== identity.incarnation) this.report.violation(`term ${store.term} has two leaders`);
    }
    const promise = this.promises.get(identity.incarnation);
    if (
      promise &&
      (store.term < promise.term ||
        (store.term === promise.term && (promise.votedFor ?? store.vote.votedFor) !== store.vote.votedFor))
    ) {
      this.report.violation(`${node.name} has forgotten what it promised in term ${promise.term}`);
    }
    if (now.committedLsn !== seen.committedLsn) this.checkCommit(node, replica, seen.committedLsn);
    if (now.appliedLsn !== seen.appliedLsn && replica.pump.isTrusted) this.checkState(node, replica);
  }

  /** Called just before a command is handed to `node`; the result is called just after. */
  admitting(node: SimNode) {
    const { pendingCommits, members } = node.status;
    const voters = members.filter(({ voter }) => voter);
    const able = voters.filter(({ mode }) => mode === 'leader' || mode === 'streaming');
    return () => {
      const wasAdmitted = node.status.pendingCommits > pendingCommits;
      this.report.require(
        !wasAdmitted || 2 * able.length > voters.length,
        `${node.name} admitted a command without a streaming majority`,
      );
    };
  }

  sent(node: SimNode, header: { type: string; term: number; lsn: number; preVote?: boolean }) {
    const { replica } = node.controller.consensus.lifecycle;
    if (!replica) return;
    const { incarnation } = replica.store.identity;
    const { vote, log } = replica.store;
    if (header.type === 'appended' && header.lsn > log.base.lsn) {
      const isHeld = this.disks.hasHeld(incarnation, header.lsn, log.entryAt(header.lsn).term);
      this.report.require(isHeld, `${node.name} acknowledged ${header.lsn} before its sync`);
    }
    if (header.type === 'voteGranted' && !header.preVote && header.term === vote.term) {
      this.report.require(
        this.disks.hasVoted(incarnation, vote.term, vote.votedFor!),
        `${node.name} voted before its sync`,
      );
      this.promises.set(incarnation, vote);
    }
  }

  private checkCommit(node: SimNode, replica: Replica, beforeLsn: number) {
    const { history, report } = this;
    const { store, commits } = replica;
    const { committedLsn } = commits;
    report.require(
      committedLsn > beforeLsn,
      `the committed LSN of ${node.name} fell from ${beforeLsn} to ${committedLsn}`,
    );
    report.require(store.log.base.lsn <= history.lastLsn, `${node.name} has a snapshot of what never committed`);
    if (committedLsn > history.lastLsn) {
      const { term } = store.log.entryAt(committedLsn);
      report.require(
        this.leaders.get(term) === replica.store.identity.incarnation && term === store.term,
        `${node.name} committed ${committedLsn}, which it did not append as leader of this term`,
      );
      const voters = store.members.filter(({ voter }) => voter);
      const holders = voters.filter(({ incarnation }) => this.disks.hasHeld(incarnation, committedLsn, term));
      report.require(
        2 * holders.length > voters.length,
        `${node.name} committed ${committedLsn}, which ${holders.length} of ${voters.length} disks hold`,
      );
    }
    for (let lsn = Math.max(beforeLsn, store.log.base.lsn) + 1; lsn <= committedLsn; lsn++) {
      report.require(history.record(store.log.entryAt(lsn)), `${node.name} committed another entry at ${lsn}`);
    }
  }

  private checkState(node: SimNode, replica: Replica) {
    const { commits, store } = replica;
    const state = stateOf(replica);
    const lsn = state.appliedLsn;
    this.report.require(lsn <= commits.committedLsn, `${node.name} applied ${lsn} before it committed`);
    if (lsn > store.log.base.lsn && !this.states.has(lsn)) {
      this.states.set(lsn, fingerprint(replica));
      applyCommittedEntry(state, store.log.entryAt(lsn));
    }
    const print = fingerprint(replica);
    this.report.require(
      (this.states.get(lsn) ?? print) === print,
      `${node.name} has another state at ${lsn}, or applying twice changed it`,
    );
  }
}
