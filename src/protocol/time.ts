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
