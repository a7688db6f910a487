import { card, colours, draw, tinted } from './graphviz.js';

/** Each actor of a controller, by the first word of its name. A test holds this against a running leader. */
export const supervisionTree: readonly { name: string; parent?: string; chart?: string; note: string }[] = [
  { name: 'controller', chart: 'controller', note: 'one for the process' },
  { name: 'replica', parent: 'controller', note: 'while a log is open' },
  { name: 'applyPump', parent: 'replica', chart: 'applyPump', note: 'a failure fences the node' },
  { name: 'commitEngine', parent: 'replica', note: 'outlives terms' },
  { name: 'commit', parent: 'commitEngine', chart: 'commit', note: 'one for each waiting request' },
  { name: 'role', parent: 'replica', chart: 'role', note: 'a failure fences the node' },
  { name: 'leadership', parent: 'role', note: 'ends with the term' },
  { name: 'standby', parent: 'leadership', chart: 'standby', note: 'one for each other member' },
  { name: 'dispatch', parent: 'leadership', note: 'once the no-op is applied' },
  { name: 'scheduler', parent: 'dispatch', chart: 'scheduler', note: 'restarts with backoff' },
  { name: 'worker', parent: 'dispatch', chart: 'workerSession', note: 'one each; restarts with backoff' },
  { name: 'peers', parent: 'replica', note: 'outlives terms' },
  { name: 'link', parent: 'peers', chart: 'link', note: 'one a peer; restarts with backoff' },
];

export function drawTree(): string {
  const statements = supervisionTree.flatMap(({ name, parent, chart, note }) => [
    `${name} [label=${card([tinted(colours.detail, note)], chart ?? name)} ${chart ? '' : 'style="rounded,dashed"'}]`,
    ...(parent ? [`${parent} -> ${name} [arrowhead=none]`] : []),
  ]);
  return draw('The supervision tree', ['nodesep=0.2', ...statements]);
}
