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
import stop from '../../../visualizations/stop.svg';
import supervision from '../../../visualizations/supervision.svg';
import workerSession from '../../../visualizations/workerSession.svg';
import { count } from '../format.js';

/** Any smaller, and its text could not be read. It scrolls in its frame instead. */
const minScale = 0.8;

export interface Chart {
  readonly markup: string;
  readonly about: string;
}

/** The charts that a controller runs, by id, and the tree of their actors. */
export const charts = new Map<string, Chart>([
  ['role', { markup: role, about: 'Whether this controller follows, stands for election or leads.' }],
  [
    'controller',
    { markup: controller, about: 'The life of this controller: recovering, serving, fenced or stopping.' },
  ],
  ['standby', { markup: standby, about: 'Each follower, as the leader sees it while sending it the log.' }],
  ['link', { markup: link, about: "This controller's connection to each other member." }],
  ['applyPump', { markup: applyPump, about: 'Applies committed entries to jobs, queues and workers, in order.' }],
  ['scheduler', { markup: scheduler, about: 'Places waiting jobs on workers. It runs only on the leader.' }],
  ['workerSession', { markup: workerSession, about: 'Each worker, as the leader hears it.' }],
  [
    'commit',
    {
      markup: commit,
      about:
        'Each request, such as a submit, while it waits on the leader for a majority. Its ends are counted since this controller started. What workers report commits without it.',
    },
  ],
  ['job', { markup: job, about: 'The life of a job, with the number on record in each state.' }],
  ['stop', { markup: stop, about: 'Whether an attempt is being stopped, and why, with the number in each state.' }],
  ['supervision', { markup: supervision, about: 'Which actor starts which, and restarts it if it fails.' }],
]);

type Counts = Readonly<Record<string, number>>;

function addCount(parent: Element, tag: 'text' | 'tspan', total: number, place: Counts = {}): void {
  const label = document.createElementNS('http://www.w3.org/2000/svg', tag);
  label.classList.add('count');
  for (const [name, value] of Object.entries(place)) label.setAttribute(name, String(value));
  label.textContent = count(total);
  parent.append(label);
}

/** A state's count goes over its corner, and an event's beside it, or under it where an arrow has just that one. */
function drawCounts(frame: HTMLElement, counts: Counts): void {
  for (const old of frame.querySelectorAll('.count')) old.remove();
  for (const name of frame.querySelectorAll<SVGTextElement>('.state > text:first-of-type, .transition > text')) {
    const group = name.parentElement;
    const total = counts[name.textContent.trim()];
    if (!group || total === undefined) continue;
    const { x, y, width, height } = name.getBBox();
    if (group.matches('.transition') && group.querySelectorAll('text').length > 1) addCount(name, 'tspan', total);
    else if (group.matches('.transition')) addCount(group, 'text', total, { x: x + width - 4, y: y + height + 10 });
    else {
      const box = (group as Element as SVGGElement).getBBox();
      addCount(group, 'text', total, { x: box.x + box.width, y: box.y - 3 });
    }
  }
}

/** Moves only the frame. `scrollIntoView` would move the page too. */
function centre(frame: HTMLElement, element: Element): void {
  const [outer, inner] = [frame.getBoundingClientRect(), element.getBoundingClientRect()];
  const offset = (axis: 'x' | 'y', extent: 'width' | 'height'): number =>
    inner[axis] + inner[extent] / 2 - outer[axis] - outer[extent] / 2;
  frame.scrollBy(offset('x', 'width'), offset('y', 'height'));
}

/** `markup` is an SVG from the bundle. A lit leaf lights the states around it too. `counts` are by state or event. */
export function Diagram(props: { markup: string; lit: readonly string[]; counts: Counts }): JSX.Element {
  const { markup, lit, counts } = props;
  const frame = useRef<HTMLDivElement>(null);
  const isCentred = useRef(false);
  useLayoutEffect(() => {
    const svg = new DOMParser().parseFromString(markup, 'image/svg+xml').querySelector('svg');
    if (!svg) return;
    frame.current?.replaceChildren(svg);
    svg.style.minWidth = `${svg.viewBox.baseVal.width * minScale}pt`;
    isCentred.current = false;
  }, [markup]);
  useLayoutEffect(() => {
    if (!frame.current) return;
    for (const element of frame.current.querySelectorAll<SVGElement>('.state')) {
      const { state = '' } = element.dataset;
      element.classList.toggle('lit', lit.includes(state));
      element.classList.toggle(
        'around',
        lit.some((leaf) => leaf.startsWith(`${state}.`)),
      );
    }
    drawCounts(frame.current, counts);
    // Only once, and after that the frame is the reader's to move.
    const first = frame.current.querySelector('.lit');
    if (first && !isCentred.current) centre(frame.current, first);
    isCentred.current ||= first !== null;
  }, [markup, lit.join(), JSON.stringify(counts)]);
  return <div class="diagram" ref={frame} tabIndex={0} />;
}
