export const absent = '–';

export function count(value: number): string {
  return value.toLocaleString('en');
}

/** Such as `4 running` and `1,200 done`. States with none are left out. */
export function countsByState(counts: Readonly<Record<string, number>>): string[] {
  return Object.entries(counts).flatMap(([state, total]) => (total > 0 ? `${count(total)} ${state}` : []));
}

export function rounded(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value < 100 ? 1 : 0 });
}

export function timeOfDay(time: string): string {
  return new Date(time).toLocaleTimeString('en', { hourCycle: 'h23' });
}

export function moment(time: string): string {
  return `${new Date(time).toLocaleDateString('en', { month: 'short', day: 'numeric' })}, ${timeOfDay(time)}`;
}

export function duration(elapsedMs: number): string {
  const seconds = Math.floor(elapsedMs / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(elapsedMs))} ms`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function runTime({ startedAt, finishedAt }: { startedAt: string | null; finishedAt: string | null }): string {
  return startedAt ? duration((finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt)) : absent;
}

export function mebibytes(bytes: number): string {
  return `${rounded(bytes / 2 ** 20)} MiB`;
}

export function shellWord(word: string): string {
  return /^[\w./=:@%+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** `catchingUp` and `no_quorum` become `catching up` and `no quorum`. */
export function words(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])|[_-]/g, ' ').toLowerCase();
}
