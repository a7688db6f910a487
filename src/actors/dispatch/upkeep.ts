import { toleratedSkewMs } from '../consensus/peers/cluster-time.js';
import type { DispatchContext } from './context.js';

/** These two bound what applying an entry costs. */
const maxDuePerEntry = 400;
const maxCharactersPerEntry = 1024 * 1024;

/** Ends backoffs and waits for `--begin`, and keeps entries coming while the state has cascades. One entry is in the log at a time. */
export class Upkeep {
  private isBusy = false;

  constructor(private readonly context: DispatchContext) {}

  maybeAdvanceCascades(): void {
    if (this.context.state.cascades.size > 0) this.propose([]);
  }

  /** A backoff that begins in the future was stamped by a fast clock. Its true age is unknown, so it ends now. */
  maybeEndWaits(): void {
    const { state } = this.context;
    if (this.isBusy) return;
    const now = this.context.now();
    // Ending such a backoff dates the entry in the future. Cascades would use that date too, so they go first.
    const futureFrom = state.cascades.size === 0 ? now + toleratedSkewMs : Infinity;
    const due: string[] = [];
    let [latest, characters] = [now, 0];
    function* ended(): Generator<[id: string, at: number]> {
      for (const [id, { since, notBefore }] of state.index.delayed)
        if (notBefore <= now || since > futureFrom) yield [id, notBefore];
      for (const id of state.index.begins.dueBy(now)) yield [String(id), now];
    }
    for (const [id, at] of ended()) {
      latest = Math.max(latest, at);
      characters += state.tasks.lengthOf(id) + state.progress.lengthOf(id);
      if (due.push(id) === maxDuePerEntry || characters > maxCharactersPerEntry) break;
    }
    if (due.length > 0) this.propose(due, latest);
    else this.maybeAdvanceCascades();
  }

  private propose(due: readonly string[], at?: number): void {
    if (this.isBusy) return;
    this.isBusy = true;
    const onApplied = (): void => {
      this.isBusy = false;
      this.maybeEndWaits();
    };
    this.context.propose({ type: 'upkeep', due }, onApplied, at);
  }
}
