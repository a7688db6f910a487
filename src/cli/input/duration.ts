import { unitsMs } from '../../protocol/time.js';

const part =
  /(\d+(?:\.\d+)?|\.\d+) ?(ms|w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) ?/gy;
/** Without days it needs all three fields, since 01:30 is 90 minutes to some and 90 seconds to others. */
const clockForms = [/^()(\d+):(\d\d?):(\d\d?)$/, /^(\d+)-(\d+)(?::(\d\d?)(?::(\d\d?))?)?$/];

function withUnits(text: string): string {
  const [, days, hours, minutes, seconds] = clockForms.map((form) => form.exec(text)).find(Boolean) ?? [];
  return hours === undefined ? text : `${days || 0}d${hours}h${minutes ?? 0}m${seconds ?? 0}s`;
}

/** Milliseconds from text such as `500ms`, `1h30m`, `2 days`, `01:30:00` or `2-12`; else undefined. */
export function parseDuration(given: string): number | undefined {
  const text = withUnits(given.trim().toLowerCase());
  if (text === '0') return 0;
  let totalMs = 0;
  let consumed = 0;
  for (const [whole, amount, unit = ''] of text.matchAll(part)) {
    totalMs += Number(amount) * unitsMs[(unit === 'ms' ? unit : unit[0]) as keyof typeof unitsMs];
    consumed += whole.length;
  }
  const roundedMs = Math.round(totalMs);
  return consumed > 0 && consumed === text.length && Number.isSafeInteger(roundedMs) ? roundedMs : undefined;
}

/** What to type instead of text that `parseDuration` refuses. */
export function durationAdvice(given: string): string {
  const text = given.trim();
  if (/^\d+(\.\d+)?$/.test(text)) return `It has no unit: give ${text}s, ${text}m or ${text}h.`;
  const [, large, small] = /^(\d+):(\d\d?)$/.exec(text)?.map(Number) ?? [];
  return large === undefined
    ? 'Give a duration such as 90s, 1h30m, 01:30:00 or 2-00:00:00.'
    : `It could be hours or minutes: give ${large}h${small}m or ${large}m${small}s.`;
}
