import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

/** `markup` is an SVG from the bundle. A lit leaf lights the states around it too. */
export function Diagram({ markup, lit }: { markup: string; lit: readonly string[] }): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    frame.current?.replaceChildren(new DOMParser().parseFromString(markup, 'image/svg+xml').documentElement);
  }, [markup]);
  useLayoutEffect(() => {
    for (const element of frame.current?.querySelectorAll<SVGElement>('.state') ?? []) {
      const { state = '' } = element.dataset;
      element.classList.toggle('lit', lit.includes(state));
      element.classList.toggle(
        'around',
        lit.some((leaf) => leaf.startsWith(`${state}.`)),
      );
    }
    frame.current?.querySelector('.lit')?.scrollIntoView({ block: 'nearest' });
  }, [markup, lit.join()]);
  return <div class="diagram" ref={frame} tabIndex={0} />;
}
