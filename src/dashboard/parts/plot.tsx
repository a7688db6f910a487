import type { JSX } from 'preact';
import { historyMs, type Sample } from '../data/samples.js';
import { absent, rounded } from '../format.js';

/** A longer silence is drawn as a gap. */
const maxGapMs = 2500;

interface Series {
  readonly name: string;
  readonly field: 'commitsPerSecond' | 'commitMs' | 'fsyncMs';
}

/** To a value that suits the top of a scale. */
export function roundUp(value: number): number {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}

export function Scale({ top }: { top: number }): JSX.Element {
  return (
    <div class="scale">
      {[top, top / 2, 0].map((value) => (
        <span>{rounded(value)}</span>
      ))}
    </div>
  );
}

/** In a box of 100 by 100, with now at the right. */
function pathOf(samples: readonly Sample[], { field }: Series, top: number, nowMs: number): string {
  let previous: Sample | undefined;
  let path = '';
  for (const sample of samples) {
    const value = sample[field];
    if (value === undefined) continue;
    const point = `${100 - (100 * (nowMs - sample.timeMs)) / historyMs} ${100 - (100 * value) / top}`;
    const isJoined = previous?.term === sample.term && sample.timeMs - previous.timeMs < maxGapMs;
    path += isJoined ? `L${point}` : `M${point}h0`;
    previous = sample;
  }
  return path;
}

export function Plot(props: { samples: readonly Sample[]; series: readonly Series[]; unit: string }): JSX.Element {
  const { series, unit } = props;
  const nowMs = performance.now();
  const samples = props.samples.filter(({ timeMs }) => nowMs - timeMs < historyMs);
  const latest = samples.findLast(({ timeMs }) => nowMs - timeMs < maxGapMs);
  const top = roundUp(Math.max(1, ...samples.flatMap((sample) => series.map(({ field }) => sample[field] ?? 0))));
  return (
    <figure class="plot">
      <figcaption>
        {series.map(({ name, field }, index) => (
          <span class={`key series-${index}`}>
            {name} <strong>{latest?.[field] === undefined ? absent : `${rounded(latest[field])} ${unit}`}</strong>
          </span>
        ))}
      </figcaption>
      <Scale top={top} />
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
        {series.map((one, index) => (
          <path class={`series-${index}`} d={pathOf(samples, one, top, nowMs)} />
        ))}
      </svg>
      <div class="ends">
        <span>{historyMs / 1000} s ago</span>
        <span>now</span>
      </div>
    </figure>
  );
}
