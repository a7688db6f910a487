// Durations and moments, as Slurm's users write and read them. Moments are local.

export const secondMs = 1000;
export const minuteMs = 60 * secondMs;
const hourMs = 60 * minuteMs;
const dayMs = 24 * hourMs;

/** `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, rounded up to minutes. Null is no limit. */
export function parseTimeLimit(text: string): number | null | undefined {
  if (/^(infinite|unlimited|-1)$/i.test(text)) return null;
  const [, days, clock] = /^(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})$/.exec(text) ?? [];
  if (clock === undefined) return undefined;
  const parts = clock.split(':').map(Number);
  const [hours = 0, minutes = 0, seconds = 0] = days !== undefined || parts.length === 3 ? parts : [0, ...parts];
  const totalMs = Number(days ?? 0) * dayMs + hours * hourMs + minutes * minuteMs + seconds * secondMs;
  return Math.ceil(totalMs / minuteMs) * minuteMs || null;
}

const two = (value: number): string => String(value).padStart(2, '0');

/** `00:05:00` or `2-00:00:00`. */
export function longDuration(durationMs: number): string {
  const whole = (unitMs: number): number => Math.floor(Math.max(0, durationMs) / unitMs);
  const clock = `${two(whole(hourMs) % 24)}:${two(whole(minuteMs) % 60)}:${two(whole(secondMs) % 60)}`;
  return whole(dayMs) > 0 ? `${whole(dayMs)}-${clock}` : clock;
}

/** `5:00`, `1:05:00` or `2-00:00:00`. */
export function shortDuration(durationMs: number): string {
  return durationMs < secondMs ? '0:00' : longDuration(durationMs).replace(/^(00:)?0?/, '');
}

/** CPU time, which has milliseconds while it is under an hour. */
export function fineDuration(durationMs: number): string {
  const text = longDuration(durationMs);
  if (durationMs === 0 || durationMs >= hourMs) return text;
  return `${text.slice(3)}.${String(durationMs % secondMs).padStart(3, '0')}`;
}

const unitsMs = { seconds: secondMs, minutes: minuteMs, hours: hourMs, days: dayMs, weeks: 7 * dayMs };
const namedHours = { midnight: 0, elevenses: 11, noon: 12, fika: 15, teatime: 16 };
const datePatterns = [
  /^(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)(?:[t ]|$)/,
  /^(?<month>\d\d?)[/.](?<day>\d\d?)(?:[/.](?<year>\d\d|\d{4}))?(?:[- ]|$)/,
  /^(?<month>\d\d)(?<day>\d\d)(?<year>\d\d)?(?:[- ]|$)/,
];

/** The day that `text` begins with, if it names one, and the rest of the text. */
function takeDay(text: string, now: Date): [day: Date | undefined, rest: string] {
  const [word] = /^(today|tomorrow) ?/.exec(text) ?? [];
  if (word) {
    const day = now.getDate() + (word.startsWith('today') ? 0 : 1);
    return [new Date(now.getFullYear(), now.getMonth(), day), text.slice(word.length)];
  }
  const match = datePatterns.map((pattern) => pattern.exec(text)).find(Boolean);
  if (!match) return [undefined, text];
  const { year = String(now.getFullYear()), month, day } = match.groups ?? {};
  const date = new Date(Number(year.padStart(4, '20')), Number(month) - 1, Number(day));
  return date.getMonth() === Number(month) - 1 ? [date, text.slice(match[0].length)] : [undefined, text];
}

function parseClock(text: string): [hours: number, minutes: number, seconds: number] | undefined {
  if (Object.hasOwn(namedHours, text)) return [namedHours[text as keyof typeof namedHours], 0, 0];
  const [, hour, minutes = 0, seconds = 0, half] = /^(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)? ?([ap]m)?$/.exec(text) ?? [];
  const hours = half ? (Number(hour) % 12) + (half === 'pm' ? 12 : 0) : Number(hour);
  return hours < 24 && (half || text.includes(':')) ? [hours, Number(minutes), Number(seconds)] : undefined;
}

/** A time of day with no date is the next such for a `future` moment, and otherwise today's. */
export function parseMoment(given: string, side: 'past' | 'future', now = new Date()): number | undefined {
  const text = given.trim().toLowerCase();
  const [isRelative, offset = 0, unit = ''] = /^now(?:([+-]\d{1,9}) ?([a-z]*))?$/.exec(text) ?? [];
  if (isRelative) {
    const [, unitMs] = Object.entries(unitsMs).find(([name]) => name.startsWith(unit)) ?? [];
    const time = new Date(now.getTime() + Number(offset) * (unitMs ?? NaN));
    return time.getFullYear() > 0 && time.getFullYear() <= 9999 ? time.getTime() : undefined;
  }
  const [day, rest] = takeDay(text, now);
  if (rest === '') return day?.getTime();
  const clock = parseClock(rest);
  if (!clock) return undefined;
  const time = new Date(day ?? now);
  time.setHours(...clock, 0);
  if (!day && side === 'future' && time < now) time.setDate(time.getDate() + 1);
  return time.getTime();
}

/** `2026-01-31T09:00:00`, unless SLURM_TIME_FORMAT has a format. */
export function formatMoment(time: number | string, format = process.env.SLURM_TIME_FORMAT): string {
  const date = new Date(time);
  const [Y, m, d] = [String(date.getFullYear()), two(date.getMonth() + 1), two(date.getDate())];
  const [H, M, S] = [two(date.getHours()), two(date.getMinutes()), two(date.getSeconds())];
  const [F, T] = [`${Y}-${m}-${d}`, `${H}:${M}:${S}`];
  if (!format?.includes('%')) return `${F}T${T}`;
  const [a = '', b = ''] = date.toDateString().split(' ');
  const s = String(Math.floor(date.getTime() / secondMs));
  const parts: Record<string, string> = { Y, m, d, H, M, S, F, T, a, b, s, e: d.replace(/^0/, ' '), y: Y.slice(2) };
  return format.replace(/%(\w)/g, (whole, letter: string) => parts[letter] ?? whole);
}

/** The line above a long listing. */
export function dateLine(): string {
  return formatMoment(Date.now(), '%a %b %d %T %Y');
}
