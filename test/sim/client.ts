import { operations, type InputOf, type OperationName, type OutputOf } from '../../src/protocol/operations.js';
import type { Result } from '../../src/protocol/result.js';
import type { SimCluster } from './cluster.js';
import { Pending, type CallOptions, type SimNode } from './node.js';

const patienceMs = 1500;
const retryMs = 15;
const longestRetryMs = 150;

/** Tries the controllers in turn, with one key, until one gives a final answer. No partition is in its way. */
export class SimClient {
  /** Sees the answer to each try. */
  onTry: ((key: string | undefined, result: Result<unknown> | undefined) => void) | undefined;
  private turn = 0;

  constructor(private readonly cluster: SimCluster) {}

  call<Name extends OperationName>(
    operation: Name,
    input: InputOf<Name>,
    options: CallOptions & { tries?: number } = {},
  ) {
    const { time, network, random } = this.cluster;
    const { tries = Infinity, ...given } = options;
    const key = given.key ?? (operations[operation].kind === 'command' ? random.id() : undefined);
    const pending = new Pending<OutputOf<Name>>();
    let failures = 0;
    const attempt = (triesLeft: number) => {
      const node = this.choose();
      const { turn } = this;
      let isOver = false;
      const finish = (result?: Result<OutputOf<Name>>) => {
        if (isOver) return;
        isOver = true;
        cancelPatience();
        this.onTry?.(key, result);
        if (result && (result.ok || !result.error.retriable)) return pending.settle(result);
        if (this.turn === turn) this.turn++;
        if (triesLeft > 1) time.after(Math.min(++failures * retryMs, longestRetryMs), () => attempt(triesLeft - 1));
        else if (result) pending.settle(result);
      };
      const cancelPatience = time.after(node.isUp ? patienceMs : retryMs, finish);
      const sent = node.call(operation, input, { ...given, key });
      sent.onReply = (result) => {
        if (sent.replies.length > 1) throw new Error(`${node.name} answered one ${operation} twice`);
        time.after(network.latency(), () => finish(result));
      };
      if (sent.result) sent.onReply(sent.result);
    };
    time.after(network.latency(), () => attempt(tries));
    return pending;
  }

  private choose(): SimNode {
    const { nodes } = this.cluster;
    return nodes[this.turn % nodes.length]!;
  }
}
