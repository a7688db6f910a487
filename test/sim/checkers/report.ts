/** What one run saw. Checkers record rather than throw, since the product would catch what they threw. */
export class Report {
  readonly violations: string[] = [];
  readonly counts: Record<string, number> = {};

  count(what: string, times = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + times;
  }

  violation(message: string) {
    this.violations.push(message);
  }

  require(holds: boolean, message: string) {
    if (!holds) this.violation(message);
  }
}
