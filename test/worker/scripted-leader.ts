// Controllers that a test speaks for, behind the Network port.
import { nanoid } from 'nanoid';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import type { Listener, Network } from '../../src/ports/network.js';
import { refuse, succeed } from '../../src/protocol/result.js';
import type { StepAnswer, StepCall } from '../../src/protocol/steps.js';
import {
  fromWorkerSchema,
  type FromWorker,
  type Launch,
  type ToWorker,
  type WorkerFact,
} from '../../src/protocol/worker-messages.js';
import { isEnd } from '../../src/worker/core/record.js';
import { startWorkerDaemon, type WorkerDaemonOptions } from '../../src/worker/daemon.js';
import { killJobs } from '../../src/worker/kill-jobs.js';
import { builtKeeper } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import type { TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

/** The leader's end of one connection. */
export class Leader {
  readonly received: FromWorker[] = [];
  closedFor: string | undefined;
  appliesReports = true;
  private readonly stepCalls: ((answer: StepAnswer | undefined) => void)[] = [];

  constructor(
    readonly address: string,
    readonly sendText: (text: string) => void,
  ) {}

  get hello() {
    return this.received.find((message) => message.type === 'hello')!;
  }

  get facts(): WorkerFact[] {
    return this.received.flatMap((message) => (message.type === 'report' ? message.facts : []));
  }

  receive(text: string) {
    const message = fromWorkerSchema.parse(JSON.parse(text));
    if (message.type === 'stepAnswer') return this.stepCalls[message.request]!(message.answer);
    this.received.push(message);
    if (message.type === 'report' && this.appliesReports) this.send({ type: 'applied' });
  }

  send(message: ToWorker) {
    this.sendText(JSON.stringify(message));
  }

  welcome({ term = 1, clusterId = 'cluster', heartbeatMs = 60_000 } = {}) {
    this.send({ type: 'welcome', clusterId, term, heartbeatMs });
    return this;
  }

  launch(id: number | string, launch: Partial<Launch>) {
    this.send({ type: 'launch', launch: { id: String(id), attempt: 1, name: 'job', owner: 'admin', ...launch } });
  }

  kill(id: number) {
    this.send({ type: 'kill', id: String(id), attempt: 1 });
  }

  /** Loosely typed, so that a test can read the fields of either kind of end. */
  end(id: number | string, attempt = 1) {
    const isIt = (fact: WorkerFact) => fact.id === `${id}` && fact.attempt === attempt && isEnd(fact);
    // eslint-disable-next-line @typescript-eslint/no-explicit-any
    return eventually<any>(`the end of job ${id}`, () => this.facts.find(isIt));
  }

  started(id: number) {
    return eventually(`job ${id} to start`, () => this.facts.some((fact) => fact.id === `${id}`));
  }

  callStep(id: number, call: StepCall) {
    return new Promise<StepAnswer | undefined>((resolve) => {
      const request = this.stepCalls.push(resolve) - 1;
      this.send({ type: 'callStep', request, id: String(id), attempt: 1, call });
    });
  }

  closed() {
    return eventually('the worker to hang up', () => this.closedFor);
  }

  read(id: number | string, offset = 0, attempt = 1) {
    const request = this.received.length + Math.floor(Math.random() * 2 ** 40);
    this.send({ type: 'readOutput', request, id: String(id), attempt, offset });
    return eventually('an answer', () => this.received.find((got) => 'request' in got && got.request === request));
  }

  async refusal(id: number) {
    const answer = await this.read(id);
    if (answer.type !== 'noOutput') throw new Error(JSON.stringify(answer));
    return answer.reason;
  }

  async output(id: number | string, offset = 0, attempt = 1) {
    const answer = await this.read(id, offset, attempt);
    if (answer.type !== 'output') throw new Error(JSON.stringify(answer));
    return Buffer.from(answer.chunk.data, 'base64').toString();
  }
}

/** A data directory, and daemons on it in this process. The address `wrong-token` refuses every dial. */
export function workerBench(context: TestContext) {
  const folder = temporaryFolder(context);
  const dataDir = `${folder}/data`;
  context.defer(() => killJobs(dataDir));
  const dialled: string[] = [];
  const unanswered: Leader[] = [];
  const errors: string[] = [];
  const ignore = () => {};

  const network: Network = {
    dial(address, _channel, reply) {
      dialled.push(address);
      return systemClock.after(0, () => {
        if (address === 'wrong-token') return reply(refuse('unauthenticated', 'the token is wrong'));
        let listener: Listener | undefined;
        const leader = new Leader(address, (text) => setImmediate(() => listener?.onMessage(text)));
        reply(
          succeed({
            listen: (given: Listener) => (listener = given),
            send: (text: string) => leader.receive(text),
            close(reason: string) {
              listener = undefined;
              leader.closedFor = reason;
            },
          }),
        );
        unanswered.push(leader);
      });
    },
  };

  function start(options: Partial<WorkerDaemonOptions> = {}) {
    const daemon = startWorkerDaemon({
      dataDir,
      keeperProgram: builtKeeper(),
      name: 'w1',
      controllers: ['a'],
      network,
      clock: systemClock,
      random: { fraction: Math.random, id: nanoid },
      logger: { info: ignore, warn: ignore, error: (_, message) => void errors.push(message) },
      ...options,
    });
    context.defer(() => daemon.stop());
    daemon.started.catch((error: Error) => errors.push(error.message));
    return daemon;
  }

  const accept = () => eventually('the worker to dial', () => unanswered.shift());

  async function join(options: Partial<WorkerDaemonOptions> = {}) {
    const daemon = start(options);
    return { daemon, leader: (await accept()).welcome() };
  }

  return { folder, dataDir, dialled, errors, start, accept, join };
}
