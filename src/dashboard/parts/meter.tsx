import type { ComponentChildren, JSX } from 'preact';

/** As many as styles/figures.css has colours for. */
export const seriesCount = 8;

export interface Share {
  readonly name: string;
  readonly amount: number;
  /** A CSS class that gives it a colour. */
  readonly series: string;
}

/** Gives the first few names a colour each, and the rest one between them. */
export function coloursFor(names: readonly string[]): (name: string) => string {
  return (name) => {
    const index = names.indexOf(name);
    return index >= 0 && index < seriesCount ? `series-${index}` : 'series-rest';
  };
}

/** A bar of shares of a whole. It only repeats what its caption says. */
export function Meter(props: { shares: readonly Share[]; whole: number; children: ComponentChildren }): JSX.Element {
  const shares = props.shares.filter(({ amount }) => amount > 0);
  return (
    <div class="meter">
      <div class="bar" aria-hidden="true">
        {shares.map(({ name, amount, series }) => (
          <span class={series} title={name} style={{ width: `${Math.min(100, (100 * amount) / props.whole)}%` }} />
        ))}
      </div>
      <div>{props.children}</div>
    </div>
  );
}
