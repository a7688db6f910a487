/** Interpolates between the two nearest samples. */
export function quantile(samples: readonly number[], fraction: number): number {
  const sorted = Float64Array.from(samples).sort();
  const position = (sorted.length - 1) * fraction;
  const [below = NaN, above = NaN] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
  return below + (above - below) * (position % 1);
}

export function median(samples: readonly number[]): number {
  return quantile(samples, 0.5);
}

const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

export function rounded(value: number): string {
  return value >= 100 ? Math.round(value).toLocaleString('en') : threeDigits.format(value);
}
