import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel } from '@dagrejs/dagre';
import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { Job } from '../../protocol/jobs.js';
import type { Cluster } from '../data/cluster.js';
import { splitId } from '../data/job-pages.js';
import { dependencyKinds, loadPipeline, prerequisitesOf, stageOf, type Stage } from '../data/pipeline.js';
import { usePolled } from '../data/polling.js';
import { jobPath } from '../route.js';
import { Card, Problem, toneOf } from './basics.js';

const reloadMs = 3000;
const box = { width: 150, height: 44 };
const maxNameLength = 17;
const narrowScreen = matchMedia('(width < 700px)');
/** The usual kind needs no label. */
const conditions = { afterOk: '', afterFail: 'if it fails', afterAny: 'in any case', afterStart: 'once started' };

/** Such as `if it fails`, `task 3` or `4 tasks in any case`. */
function conditionOn(from: string, stage: Stage): string {
  const parts = dependencyKinds.flatMap((kind) => {
    const ids = stage[kind].filter((id) => stageOf(id) === from);
    const indexes = ids.flatMap((id) => splitId(id)?.index ?? []);
    const tasks = indexes.length > 1 ? `${indexes.length} tasks` : indexes.map((index) => `task ${index}`).join();
    return ids.length > 0 ? `${tasks} ${conditions[kind]}`.trim() : [];
  });
  return parts.filter(Boolean).join(', ');
}

function arrange(stages: readonly Stage[], isUpright: boolean): Graph<GraphLabel, NodeLabel, EdgeLabel> {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  graph.setGraph({ rankdir: isUpright ? 'TB' : 'LR', nodesep: 12, ranksep: 40, marginx: 4, marginy: 4 });
  for (const { id } of stages) graph.setNode(id, { ...box });
  for (const stage of stages) {
    for (const from of prerequisitesOf(stage).filter((id) => graph.hasNode(id))) {
      const label = conditionOn(from, stage);
      graph.setEdge(from, stage.id, { label, width: label.length * 6, height: label ? 14 : 0, labelpos: 'c' });
    }
  }
  layout(graph);
  return graph;
}

function Drawing({ stages, current }: { stages: readonly Stage[]; current: string }): JSX.Element {
  const inOrder = stages.toSorted((a, b) => Number(a.id) - Number(b.id));
  const isUpright = narrowScreen.matches;
  const graph = useMemo(() => arrange(inOrder, isUpright), [inOrder.map(({ id }) => id).join(), isUpright]);
  const frame = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { x = 0, y = 0 } = graph.node(current);
    frame.current?.scrollTo(x - frame.current.clientWidth / 2, y - frame.current.clientHeight / 2);
  }, [isUpright]);
  return (
    <div class="pipeline" ref={frame}>
      <svg width={graph.graph().width} height={graph.graph().height}>
        <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
          <path d="M0 0L8 4L0 8z" />
        </marker>
        {graph.edges().map((edge) => {
          const { points = [], label, x, y } = graph.edge(edge);
          return (
            <g class="dependency">
              <polyline points={points.map((point) => `${point.x},${point.y}`).join(' ')} marker-end="url(#arrow)" />
              <text x={x} y={y}>
                {label as string}
              </text>
            </g>
          );
        })}
        {inOrder.map(({ id, name, state }) => {
          const { x = 0, y = 0 } = graph.node(id);
          const letters = [...name];
          return (
            <a
              key={id}
              href={`#${jobPath(id)}`}
              class={toneOf(state)}
              aria-current={id === current ? 'page' : undefined}
            >
              <title>{`${name}, job ${id}, ${state}`}</title>
              <g transform={`translate(${x - box.width / 2} ${y - box.height / 2})`}>
                <rect {...box} rx="6" />
                <text x="10" y="18">
                  {letters.length > maxNameLength ? `${letters.slice(0, maxNameLength - 1).join('')}…` : name}
                </text>
                <text x="10" y="35" class="state">
                  {id} · {state}
                </text>
              </g>
            </a>
          );
        })}
      </svg>
    </div>
  );
}

/** Nothing, for a job that is not in a pipeline. */
export function Pipeline({ cluster, job }: { cluster: Cluster; job: Job }): JSX.Element | null {
  const { value, error } = usePolled(job.id, () => loadPipeline(cluster, job), reloadMs);
  if (!value || value.stages.length < 2) return null;
  const stages = value.stages.map((stage) => (stage.id === job.id ? job : stage));
  return (
    <Card title="Pipeline" aside={value.isCut && `The nearest ${stages.length} jobs. Open one to see further`}>
      {error && <Problem error={error} isStale />}
      <Drawing stages={stages} current={job.id} />
    </Card>
  );
}
