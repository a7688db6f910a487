import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import applyPump from '../../../visualizations/applyPump.svg';
import commit from '../../../visualizations/commit.svg';
import controller from '../../../visualizations/controller.svg';
import job from '../../../visualizations/job.svg';
import link from '../../../visualizations/link.svg';
import role from '../../../visualizations/role.svg';
import scheduler from '../../../visualizations/scheduler.svg';
import standby from '../../../visualizations/standby.svg';
import supervision from '../../../visualizations/supervision.svg';
import workerSession from '../../../visualizations/workerSession.svg';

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

/** The charts that a controller runs, by id, and the tree of their actors. */
export const diagrams = new Map(
  Object.entries({ role, controller, standby, link, applyPump, scheduler, workerSession, commit, job, supervision }),
);
