import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Failure } from '../../protocol/errors.js';
import { chosenFile } from '../../protocol/job-context.js';
import type { Job } from '../../protocol/jobs.js';
import type { OutputStream } from '../../protocol/output.js';
import type { Cluster } from '../data/cluster.js';
import { OutputTail, saveOutput, type OutputSource, type Tail } from '../data/output-tail.js';
import { usePolled } from '../data/polling.js';
import { maxRows, type Row } from '../data/screen.js';
import { Card, Empty, Loaded, Problem } from './basics.js';

/** While the reader holds a place, old rows are kept. At this many, new ones wait instead. */
const maxHeldRows = 2 * maxRows;

const drawnRows = new WeakMap<Row, JSX.Element>();

/** The same row gives the same element, which Preact then leaves alone. */
function draw(row: Row): JSX.Element {
  const drawn = drawnRows.get(row) ?? (
    <span key={row.number}>
      {row.runs.map(({ text, look: { ink, paper, effects } }) =>
        ink || paper || effects ? (
          <span class={effects} style={{ color: ink, background: paper }}>
            {text}
          </span>
        ) : (
          text
        ),
      )}
      {row.isContinued ? '' : '\n'}
    </span>
  );
  drawnRows.set(row, drawn);
  return drawn;
}

function isSelected(node: Node | null | undefined): boolean {
  const selection = getSelection();
  return !!node && selection?.isCollapsed === false && selection.getRangeAt(0).intersectsNode(node);
}

/** `latest`, joined to the `shown` rows before it. Selected rows stay as they are. Undefined if they cannot be joined. */
function extended(shown: readonly Row[], latest: readonly Row[], element: HTMLElement): Row[] | undefined {
  const kept = (latest[0]?.number ?? Infinity) - (shown[0]?.number ?? 0);
  if (kept < 0 || kept > shown.length || kept + latest.length > maxHeldRows) return undefined;
  return [...shown.slice(0, kept), ...latest].map((row, index) => {
    const old = shown[index];
    return old && old !== row && isSelected(element.children[index]) ? old : row;
  });
}

/** Stays at the end as text arrives, unless the reader has scrolled up or selected something. */
function Terminal({ rows: latest, isComplete }: Tail): JSX.Element {
  const element = useRef<HTMLPreElement>(null);
  const shown = useRef(latest);
  const pre = element.current;
  const isHeld = pre !== null && (pre.scrollHeight - pre.scrollTop - pre.clientHeight > 8 || isSelected(pre));
  const rows = useMemo(() => (isHeld ? extended(shown.current, latest, pre) : latest), [latest, isHeld]);
  const isBehind = rows === undefined;
  shown.current = rows ?? shown.current;
  const drawn = useMemo(() => shown.current.map(draw), [shown.current]);

  const toEnd = (): void => element.current?.scrollTo(0, element.current.scrollHeight);
  useLayoutEffect(() => void (isHeld || toEnd()), [drawn]);
  function follow(): void {
    getSelection()?.removeAllRanges();
    toEnd();
  }

  if (drawn.length === 0) return <Empty>{isComplete ? 'It printed nothing.' : 'Nothing printed yet.'}</Empty>;
  return (
    <>
      {shown.current[0]?.number !== 0 && <p class="note">Only the end is shown here. Download has all of it.</p>}
      <pre class="terminal" ref={element} tabIndex={0}>
        {drawn}
      </pre>
      {isBehind && (
        <p class="note">
          More has been printed, and waits so that you keep your place. <button onClick={follow}>Go to the end</button>
        </p>
      )}
    </>
  );
}

function AttemptOutput({ cluster, source }: { cluster: Cluster; source: OutputSource }): JSX.Element {
  const tail = useMemo(() => new OutputTail(cluster, source), []);
  const polled = usePolled('output', () => tail.advance());
  return <Loaded from={polled}>{(value) => <Terminal {...value} />}</Loaded>;
}

export function Output({ cluster, job: { id, attempts, error, owner } }: { cluster: Cluster; job: Job }): JSX.Element {
  const [chosen, choose] = useState<number>();
  const [stream, setStream] = useState<OutputStream>('stdout');
  const [saving, setSaving] = useState<{ isBusy?: boolean; error?: Failure }>({});
  const attempt = chosen ?? attempts.at(-1)?.attempt;
  if (!attempt) return <Card title="Output" children={<Empty>It has not run.</Empty>} />;
  const source = { id, attempt, stream };

  async function save(): Promise<void> {
    if (saving.isBusy) return;
    setSaving({ isBusy: true });
    const saved = await saveOutput(cluster, source);
    setSaving(saved.ok ? {} : { error: saved.error });
  }

  const tools = (
    <div class="actions">
      {attempts.length > 1 && (
        <select aria-label="Attempt" value={attempt} onChange={(event) => choose(Number(event.currentTarget.value))}>
          {attempts.map((one) => (
            <option value={one.attempt}>Attempt {one.attempt}</option>
          ))}
        </select>
      )}
      {chosenFile(error ?? undefined) && (
        <select aria-label="Stream" onChange={(event) => setStream(event.currentTarget.value as OutputStream)}>
          <option>stdout</option>
          <option>stderr</option>
        </select>
      )}
      {(cluster.mayAdminister || cluster.caller?.owner === owner) && (
        <button aria-disabled={saving.isBusy} onClick={() => void save()}>
          {saving.isBusy ? 'Downloading…' : 'Download'}
        </button>
      )}
    </div>
  );
  return (
    <Card title="Output" aside={tools}>
      {saving.error && <Problem error={{ ...saving.error, retriable: false }} />}
      <AttemptOutput key={`${attempt} ${stream}`} cluster={cluster} source={source} />
    </Card>
  );
}
