import { InvalidArgumentError } from 'commander';
import { parseDuration } from './duration.js';

type Edge = 'start' | 'end';

const datePattern = /^(\d{4})[-/](\d\d?)(?:[-/](\d\d?))?$/;
const timePattern = /^(\S+)[t ](\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(z|utc|[+-]\d\d:?\d\d)?$/;
const daysAgo = ['today', 'yesterday'];

/** The calendar rolls 30 February over into March, so the date is read back. */
function calendarDay(text: string): { start: Date; end: Date; iso: string } | undefined {
  const [, year, month, day] = datePattern.exec(text) ?? [];
  const [y, m, d] = [Number(year), Number(month) - 1, Number(day ?? 1)];
  const start = new Date(y, m, d);
  if (start.getFullYear() !== y || start.getMonth() !== m || start.getDate() !== d) return undefined;
  const end = day === undefined ? new Date(y, m + 1) : new Date(y, m, d + 1);
  return { start, end, iso: `${year}-${month?.padStart(2, '0')}-${day?.padStart(2, '0')}` };
}

function parseMoment(text: string, edge: Edge, now: Date): Date | undefined {
  if (text === 'now') return now;
  if (daysAgo.includes(text)) {
    const day = now.getDate() - daysAgo.indexOf(text);
    return new Date(now.getFullYear(), now.getMonth(), edge === 'end' ? day + 1 : day);
  }
  const [, date, hour, rest, zone = ''] = timePattern.exec(text) ?? [];
  if (date !== undefined) {
    return new Date(`${calendarDay(date)?.iso}T${hour?.padStart(2, '0')}${rest}${zone.replace(/z|utc/, 'Z')}`);
  }
  // Here 09:00:00 would more likely mean nine o'clock than nine hours ago, and 2026-03 is a month.
  const agoMs = /:|\d-/.test(text) ? undefined : parseDuration(text.replace(/^-| ago$/, ''));
  return agoMs === undefined ? calendarDay(text)?.[edge] : new Date(now.getTime() - agoMs);
}

/** Reads one edge of a period as ISO 8601. Times are local unless they say, and a day or a month is included whole. */
export function moment(edge: Edge, now: Date = new Date()): (text: string) => string {
  return (given) => {
    const text = given.trim().toLowerCase();
    const found = parseMoment(text, edge, now);
    if (found && found.getTime() >= 0 && found.getUTCFullYear() <= 9999) return found.toISOString();
    throw new InvalidArgumentError(
      /^\d\d?[-/.]\d\d?[-/.]\d+/.test(text)
        ? 'Either the day or the month could be first: give YYYY-MM-DD.'
        : 'Give a date that exists, such as 2026-03-31, 2026-03 or "2026-03-31 14:00", or today, yesterday or 7d.',
    );
  };
}

/** Reads a time to come. A time of day alone is the next such. */
export function futureMoment(given: string, now: Date = new Date()): string {
  const text = given.trim().toLowerCase();
  const inMs = parseDuration(/^(?:now ?)?\+ ?(.*)$/.exec(text)?.[1] ?? '');
  const [, hour, minute, second = '0'] = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/.exec(text) ?? [];
  const onDay = (ahead: number): Date =>
    new Date(
      now.getFullYear(),
      now.getMonth(),
      now.getDate() + ahead,
      Number(hour ?? 0),
      Number(minute ?? 0),
      Number(second),
    );
  let found: Date | undefined;
  if (inMs !== undefined) found = new Date(now.getTime() + inMs);
  else if (hour !== undefined || text === 'tomorrow') found = onDay(0) > now ? onDay(0) : onDay(1);
  // To `parseMoment` a bare duration is one ago.
  else if (/^(now$|today$|\d{4}[-/])/.test(text)) found = parseMoment(text, 'start', now);
  if (found && found.getTime() >= 0 && found.getUTCFullYear() <= 9999) return found.toISOString();
  throw new InvalidArgumentError('Give a time such as now+1h, 18:00, tomorrow or "2026-03-31 14:00".');
}
