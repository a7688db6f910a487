import assert from 'node:assert/strict';
import type { StepCall, StepEvent, StepSpec } from '../../src/protocol/steps.js';
import type { Leader } from './scripted-leader.js';

/** The caller of one step, by way of a scripted leader. It sends its start with every call. */
export class Caller {
  readonly events: StepEvent[] = [];
  private readonly start: StepSpec;
  private inputOffset = 0;
  private isOver = false;

  constructor(
    public leader: Leader,
    private readonly job: number,
    private readonly step: number,
    spec: Pick<StepSpec, 'command'> & Partial<StepSpec>,
  ) {
    this.start = { ranks: [0], size: spec.ranks?.length ?? 1, inputTo: [], ...spec };
  }

  get exits() {
    return this.events.flatMap((event) => ('data' in event ? [] : event)).sort((a, b) => a.rank - b.rank);
  }

  text(rank = 0, stream = 'stdout') {
    const chunks = this.events.flatMap((event) =>
      'data' in event && event.rank === rank && event.stream === stream ? Buffer.from(event.data, 'base64') : [],
    );
    return Buffer.concat(chunks).toString();
  }

  async call(call: Omit<StepCall, 'step'>) {
    const answer = await this.leader.callStep(this.job, { step: this.step, start: this.start, ...call });
    assert.ok(answer, 'the worker has the step');
    return answer;
  }

  async type(text: string, isEnd = false) {
    const input = { offset: this.inputOffset, data: Buffer.from(text).toString('base64'), isEnd };
    this.inputOffset += Buffer.byteLength(text);
    await this.call({ input, waitMs: 5000 });
  }

  /** Takes events until a rank's output matches. */
  async until(pattern: RegExp, rank = 0) {
    for (const deadline = Date.now() + 60_000; ; await this.take()) {
      const match = pattern.exec(this.text(rank));
      if (match) return match;
      assert.ok(
        !this.isOver && Date.now() < deadline,
        `no ${pattern} in ${JSON.stringify([this.text(rank), this.exits])}`,
      );
    }
  }

  async ended() {
    while (!this.isOver) await this.take();
    return this.exits;
  }

  private async take() {
    const { events, isOver } = await this.call({ taken: this.events.length, waitMs: 1000 });
    this.events.push(...events);
    this.isOver = isOver;
  }
}
