import type { Cancel } from '../../ports/clock.js';
import type { Connection } from '../../ports/network.js';
import type { OutputChunk, OutputRequest } from '../../protocol/output.js';
import { refuse, succeed, type Reply, type Result } from '../../protocol/result.js';
import type { FromWorker, Launch, ToWorker, WorkerFact, WorkerHello } from '../../protocol/worker-messages.js';
import type { HeldAttempt } from '../../state/indexes/indexes.js';
import { lineOf, nameOf, splitId } from '../../state/job.js';
import type { Attempt } from '../../state/rows.js';
import type { DispatchContext } from '../contract.js';

const maxOutputReads = 64;
const outputTimeoutMs = 5000;

/** What a worker has been told of an attempt. After a new connection its time limit is not known. */
interface Told {
  readonly attempt: number;
  readonly isKilled?: true;
  readonly timeLimitMs?: number | null;
}

export function tellWorker(connection: Connection, message: ToWorker): void {
  connection.send(JSON.stringify(message));
}

/** What passes between the leader and a worker over one connection. */
export class WorkerLine {
  /** By the id of each job or task that the worker holds. */
  private readonly told = new Map<string, Told>();
  private readonly outputReads = new Map<
    number,
    { readonly reply: Reply<OutputChunk>; readonly cancelTimeout: Cancel }
  >();
  private nextRequest = 1;
  private isReportOpen = false;
  private toldAddresses = '';

  constructor(
    private readonly context: DispatchContext,
    readonly hello: WorkerHello,
    readonly connection: Connection,
  ) {}

  send(message: ToWorker): void {
    tellWorker(this.connection, message);
  }

  sendHeartbeat(): void {
    const addresses = this.context.memberAddresses();
    this.send(addresses.join() === this.toldAddresses ? { type: 'heartbeat' } : { type: 'controllers', addresses });
    this.toldAddresses = addresses.join();
  }

  /** Kills what the worker has and the state has not, and what the state says has run but the worker has forgotten. */
  reconcile(): void {
    const held = this.held();
    for (const { id, attempt } of this.hello.attempts) {
      if (held.get(id)?.attempt.number === attempt) this.told.set(id, { attempt });
      else this.send({ type: 'kill', id, attempt });
    }
    for (const [id, { attempt }] of held) if (attempt.startedAt !== null && !this.told.has(id)) this.kill(id, attempt);
    this.sendOrders();
  }

  /** Brings the worker into line with the applied state. */
  sendOrders(): void {
    const held = this.held();
    for (const [id, { attempt }] of this.told) if (held.get(id)?.attempt.number !== attempt) this.told.delete(id);
    for (const [id, { attempt, isWanted }] of held) {
      const told = this.told.get(id);
      if (told?.isKilled) continue;
      if (!isWanted) this.kill(id, attempt);
      else if (!told) this.launch(id, attempt);
      else if (told.timeLimitMs !== attempt.timeLimitMs) this.limit(id, attempt);
    }
  }

  /** Returns what is wrong with the message, if anything is. */
  receive(message: FromWorker): string | undefined {
    switch (message.type) {
      case 'hello':
        return 'it said hello twice';
      case 'report':
        if (this.isReportOpen) return 'it sent a report before the last was applied';
        this.report(message.facts);
        break;
      case 'output':
        this.answerRead(message.request, succeed(message.chunk));
        break;
      case 'noOutput':
        this.answerRead(message.request, refuse('not_found', message.reason));
        break;
      case 'heartbeat':
    }
    return undefined;
  }

  readOutput(request: OutputRequest, reply: Reply<OutputChunk>): void {
    if (this.outputReads.size >= maxOutputReads) {
      return reply(refuse('too_many_requests', `${maxOutputReads} reads of output are waiting for ${this.hello.name}`));
    }
    const number = this.nextRequest++;
    const cancelTimeout = this.context.clock.after(outputTimeoutMs, () => this.giveUpRead(number));
    this.outputReads.set(number, { reply, cancelTimeout });
    this.send({ type: 'readOutput', request: number, ...request });
  }

  close(reason: string): void {
    this.connection.close(reason);
    for (const number of this.outputReads.keys()) this.giveUpRead(number);
  }

  /** Receipt only appends. The worker may forget the facts once the last of them has been applied. */
  private report(facts: readonly WorkerFact[]): void {
    const { name: worker, incarnation } = this.hello;
    const confirm = (): void => {
      this.isReportOpen = false;
      this.send({ type: 'applied' });
    };
    this.isReportOpen = true;
    for (const fact of facts)
      this.context.propose({ ...fact, worker, incarnation }, fact === facts.at(-1) ? confirm : undefined);
  }

  private held(): ReadonlyMap<string, HeldAttempt> {
    return this.context.state.index.workers.get(this.hello.name)?.attempts ?? new Map();
  }

  private launch(id: string, { number: attempt, gpus, timeLimitMs }: Attempt): void {
    const { state } = this.context;
    const job = state.job(id);
    if (!job) return;
    const { row } = job;
    const { command, script, cwd, memoryBytes, output } = row.spec;
    const launch: Launch = {
      id,
      attempt,
      name: nameOf(row),
      owner: row.owner,
      command,
      script,
      cwd,
      env: state.environmentOf(row),
      taskIndex: splitId(id).task,
      taskLine: lineOf(job),
      memoryBytes,
      gpus: [...gpus],
      timeLimitMs: timeLimitMs ?? undefined,
      output,
    };
    this.told.set(id, { attempt, timeLimitMs });
    this.send({ type: 'launch', launch });
  }

  private limit(id: string, { number: attempt, timeLimitMs }: Attempt): void {
    this.told.set(id, { attempt, timeLimitMs });
    this.send({ type: 'timeLimit', id, attempt, timeLimitMs });
  }

  private kill(id: string, { number: attempt }: Attempt): void {
    this.told.set(id, { attempt, isKilled: true });
    this.send({ type: 'kill', id, attempt });
  }

  private giveUpRead(request: number): void {
    this.answerRead(
      request,
      refuse('worker_unreachable', `the worker ${this.hello.name}, which has the output, does not answer`),
    );
  }

  private answerRead(request: number, result: Result<OutputChunk>): void {
    const read = this.outputReads.get(request);
    this.outputReads.delete(request);
    read?.cancelTimeout();
    if (read) this.context.answer(read.reply, result);
  }
}
