export const hourMs = 3_600_000;

let latest = { timeMs: NaN, text: '' };

/** Remembers its last answer, since entries of one batch share a time and formatting costs as much as applying. */
export function isoTime(timeMs: number): string {
  if (timeMs !== latest.timeMs) latest = { timeMs, text: new Date(timeMs).toISOString() };
  return latest.text;
}

export function timeOrNull(timeMs: number | null | undefined): string | null {
  return typeof timeMs === 'number' ? isoTime(timeMs) : null;
}

export const unitsMs = { w: 604_800_000, d: 86_400_000, h: hourMs, m: 60_000, s: 1000, ms: 1 } as const;

/** The two largest units, which is as much as a reader wants. */
export function formatDuration(durationMs: number): string {
  if (durationMs < unitsMs.s) return `${Math.max(0, Math.round(durationMs))}ms`;
  if (durationMs < unitsMs.m) return `${Math.floor(durationMs / 100) / 10}s`;
  const [large, small] =
    durationMs < unitsMs.h
      ? (['m', 's'] as const)
      : durationMs < unitsMs.d
        ? (['h', 'm'] as const)
        : (['d', 'h'] as const);
  const rest = Math.floor((durationMs % unitsMs[large]) / unitsMs[small]);
  return `${Math.floor(durationMs / unitsMs[large])}${large}${rest > 0 ? `${rest}${small}` : ''}`;
}
