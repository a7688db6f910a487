const prefixes = ['', 'k', 'm', 'g', 't', 'p'];

/** Bytes from text such as `4G`, `4gb`, `4GiB` or `1.5 G`; else undefined. Every unit is a power of 1,024. */
export function parseSize(given: string): number | undefined {
  const text = given.trim().toLowerCase();
  if (text === '0') return 0;
  const [, amount, prefix = ''] = /^(\d+(?:\.\d+)?|\.\d+) ?(?:([kmgtp])i?b?|b)$/.exec(text) ?? [];
  const bytes = Math.round(Number(amount) * 1024 ** prefixes.indexOf(prefix));
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

/** What to type instead of text that `parseSize` refuses. */
export function sizeAdvice(given: string): string {
  const text = given.trim();
  if (/^\d+(\.\d+)?$/.test(text)) return `It has no unit: give ${text}M or ${text}G, or ${text}B for bytes.`;
  if (/^\d+,\d/.test(text)) return 'A comma could mark decimals or thousands: write 1.5G or 1500M.';
  return 'Give a size such as 512M, 4G or 1.5GiB.';
}

/** In the largest unit that it fills, to one decimal. */
export function formatSize(bytes: number): string {
  const power = Math.max(
    0,
    prefixes.findLastIndex((_, index) => bytes >= 1024 ** index),
  );
  return `${Number((bytes / 1024 ** power).toFixed(1))}${prefixes[power]?.toUpperCase() || (bytes > 0 ? 'B' : '')}`;
}
