import type { Cancel } from '../ports/clock.js';
import type { Connection } from '../ports/network.js';
import type { InspectionPage } from '../protocol/inspection.js';
import { jobStates } from '../protocol/job-states.js';
import type { OutputChunk, OutputRequest } from '../protocol/output.js';
import type { Reply } from '../protocol/result.js';
import type { Status } from '../protocol/status.js';
import type { StepAnswer, StepCall } from '../protocol/steps.js';
import type { Telemetry } from '../protocol/telemetry.js';
import type { AttemptKey } from '../protocol/worker-messages.js';
import { type Applied, applyCommittedEntry } from '../state/apply.js';
import { prepareWitness, witnessOf } from '../state/digest.js';
import { type Command, decodeEntry, encodeEntry } from '../state/entries.js';
import { upgradeTo } from '../state/levels.js';
import { StateLoader, StateView } from '../state/snapshot.js';
import { State } from '../state/state.js';
import { noObstacles, type Obstacles } from '../state/waiting.js';
import { Consensus } from './consensus/consensus.js';
import type { Ports, StateMachine } from './consensus/contract.js';
import type { Term } from './consensus/replica.js';
import { DispatchContext } from './dispatch/context.js';
import { Dispatch } from './dispatch/dispatch.js';
import { spaceOf, warningsOfSpace } from './dispatch/space.js';
import { tellWorker } from './dispatch/worker-channel.js';
import { EventFeed } from './event-feed.js';
import type { Settings } from './settings.js';
import { Inspection } from './supervision/inspection.js';

const maxWorkersNamed = 5;

type AppliedListener = (batch: readonly Applied[]) => void;

/** Jobs, queues and workers, as consensus sees them. */
export const jobMachine: StateMachine<State, Applied> = {
  apply: applyCommittedEntry,
  decode: decodeEntry,
  digest: witnessOf,
  prepareDigest: prepareWitness,
  snapshot: (state) => new StateView(state),
  restore: () => new StateLoader(),
  upgrade: (level, at) => encodeEntry(upgradeTo(level), at),
};

/** Joins the two halves: consensus replicates the state, and while this node leads, dispatch acts on it. */
export class Controller {
  readonly consensus: Consensus<State, Applied>;
  /** Applied events, the same on every member. */
  readonly events = new EventFeed();
  /** The applied state. Read it afresh each time: installing a snapshot replaces it. */
  state = new State();
  private dispatch: Dispatch | undefined;
  private readonly listeners = new Set<AppliedListener>();
  private readonly inspection: Inspection;

  /** Throws if the directory is not this controller's. Nothing runs until `consensus.start()`. */
  constructor(
    private readonly settings: Settings,
    private readonly ports: Ports,
  ) {
    this.consensus = new Consensus(settings, ports, jobMachine, {
      onState: (state) => this.adopt(state),
      onApplied: (batch) => batch.forEach((applied) => this.events.push(applied)),
      onPublished: (batch) => this.notify(batch),
      onLeading: (term) => this.lead(term),
    });
    this.inspection = new Inspection(this.consensus.lifecycle);
  }

  /** What keeps jobs from starting, beyond what the state shows. Empty unless this node leads. */
  get obstacles(): Obstacles {
    return this.dispatch?.obstacles ?? noObstacles;
  }

  /** The reply carries apply's own result, which may be a refusal, as of a submit to a closed queue. */
  propose(command: Command, reply: Reply<Applied>): void {
    this.consensus.propose((lsn) => this.dispatch?.admit(command, lsn) ?? this.consensus.whyNotLeading(), reply);
  }

  /** Calls `listener` after each slice of live apply, never in replay. A listener that throws is logged. */
  onPublished(listener: AppliedListener): Cancel {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  acceptWorker(connection: Connection): void {
    if (this.dispatch) return this.dispatch.acceptWorker(connection);
    tellWorker(connection, { type: 'redirect', leader: this.consensus.leaderAddress() ?? null });
    connection.close('this controller does not lead');
  }

  /** Whether the worker has an active session. Undefined unless this node leads. */
  hearsWorker(name: string): boolean | undefined {
    return this.dispatch?.hears(name);
  }

  /** Relays a request for a job's output to the worker that holds it. */
  readOutput(worker: string, request: OutputRequest, reply: Reply<OutputChunk>): void {
    if (this.dispatch) this.dispatch.readOutput(worker, request, reply);
    else reply(this.consensus.whyNotLeading());
  }

  /** Relays a call of a step to one of its workers. */
  callStep(worker: string, key: AttemptKey, call: StepCall, reply: Reply<StepAnswer | undefined>): void {
    if (this.dispatch) this.dispatch.callStep(worker, key, call, reply);
    else reply(this.consensus.whyNotLeading());
  }

  status(): Status {
    const status = this.consensus.status();
    const warnings = [
      ...warningsOfSpace(this.space()),
      this.dispatch?.space.recentRefusal,
      ...warningsOfWorkers(this.obstacles.faults),
    ];
    return { ...status, warnings: [...status.warnings, ...warnings.filter((text) => typeof text === 'string')] };
  }

  telemetry(): Telemetry {
    return {
      ...this.consensus.telemetry(),
      jobs: Object.fromEntries(jobStates.map((name) => [name, this.state.index.jobsByState[name].size])),
      attempts: { ...this.state.index.attemptsByStop },
      space: this.space(),
      workerFaults: [...this.obstacles.faults].map(([worker, fault]) => ({ worker, fault })),
    };
  }

  /** Attaches to the supervision tree, until a few seconds after the last call. */
  inspect(cursor: string | undefined): InspectionPage {
    return this.inspection.read(cursor);
  }

  stop(done: () => void): void {
    this.inspection.detach();
    this.consensus.stop(done);
  }

  private space(): Telemetry['space'] {
    return spaceOf(this.state, this.settings.maxJobs, this.consensus.maxStateBytes());
  }

  /** Of a closed log's state only the tokens are kept, so that operators can still ask what is wrong. */
  private adopt(state: State | undefined): void {
    const { tokens } = this.state;
    this.state = state ?? new State();
    if (state) this.events.reset(state);
    else for (const text of tokens.texts()) this.state.tokens.load(text);
  }

  private notify(batch: readonly Applied[]): void {
    for (const listener of [...this.listeners]) {
      try {
        listener(batch);
      } catch (error) {
        this.ports.logger.error({ err: error }, 'an observer failed');
      }
    }
  }

  private lead(term: Term<State>): Cancel {
    const dispatch = (this.dispatch = new Dispatch(new DispatchContext(term, this.settings)));
    const stopListening = this.onPublished((batch) => dispatch.react(batch));
    return () => {
      this.dispatch = undefined;
      stopListening();
      dispatch.stop();
    };
  }
}

function* warningsOfWorkers(faults: ReadonlyMap<string, string>): Generator<string> {
  let named = 0;
  for (const [worker, fault] of faults) {
    if (named++ === maxWorkersNamed) return yield `${faults.size - maxWorkersNamed} more workers are out`;
    yield `the worker ${worker} is out: ${fault}`;
  }
}
