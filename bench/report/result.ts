import { median } from './statistics.js';

export interface Figure {
  readonly label: string;
  /** One for each round. */
  readonly samples: readonly number[];
}

export interface Target {
  readonly bound: 'at least' | 'at most';
  readonly value: number;
}

export interface Row {
  readonly title: string;
  /** Follows a number as it is, so it starts with a space if it needs one. */
  readonly unit: string;
  readonly samples: readonly number[];
  /** With this, the target bounds the ratio of the two medians. Without, it bounds our own median. */
  readonly against?: Figure;
  /** Why there is nothing to compare with. */
  readonly skipped?: string;
  readonly target?: Target;
  readonly notes?: readonly string[];
}

export interface Result {
  readonly measure: string;
  readonly date: string;
  readonly machine: string;
  readonly versions: Readonly<Record<string, string>>;
  readonly quick: boolean;
  readonly rows: readonly Row[];
}

export const atLeast = (value: number): Target => ({ bound: 'at least', value });
export const atMost = (value: number): Target => ({ bound: 'at most', value });

/** What the target bounds. */
export function scoreOf({ samples, against }: Row): number {
  return median(samples) / (against ? median(against.samples) : 1);
}

export function verdictOf(row: Row): 'met' | 'missed' | 'skipped' | undefined {
  const { target, skipped } = row;
  if (skipped !== undefined) return 'skipped';
  if (!target) return undefined;
  const score = scoreOf(row);
  return (target.bound === 'at least' ? score >= target.value : score <= target.value) ? 'met' : 'missed';
}
