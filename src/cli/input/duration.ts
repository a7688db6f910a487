const unitsMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const part = /(\d+(?:\.\d+)?)(ms|[dhms])/gy;

/** Milliseconds from text such as `500ms`, `30s` or `1h30m`; undefined if it is anything else. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  let totalMs = 0;
  let consumed = 0;
  for (const [whole, amount, unit] of text.matchAll(part)) {
    totalMs += Number(amount) * unitsMs[unit as keyof typeof unitsMs];
    consumed += whole.length;
  }
  const roundedMs = Math.round(totalMs);
  return consumed > 0 && consumed === text.length && Number.isSafeInteger(roundedMs) ? roundedMs : undefined;
}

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
