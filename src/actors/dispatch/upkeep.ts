import type { DispatchContext } from '../contract.js';

const maxDuePerEntry = 400;

/** Ends backoffs, and keeps entries coming while the state has chores. One entry is in the log at a time. */
export class Upkeep {
  private isBusy = false;

  constructor(private readonly context: DispatchContext) {}

  maybeDoChores(): void {
    if (this.context.state.chores.size > 0) this.propose([]);
  }

  maybeEndBackoffs(): void {
    const now = this.context.clock.now();
    const due: string[] = [];
    for (const [id, notBefore] of this.context.state.index.delayed)
      if (notBefore <= now && due.push(id) === maxDuePerEntry) break;
    if (due.length > 0) this.propose(due);
    else this.maybeDoChores();
  }

  private propose(due: readonly string[]): void {
    if (this.isBusy) return;
    this.isBusy = true;
    this.context.propose({ type: 'upkeep', due }, () => {
      this.isBusy = false;
      this.maybeEndBackoffs();
    });
  }
}
