import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Job } from '../../protocol/jobs.js';
import type { Cluster } from '../data/cluster.js';
import { OutputTail, type Tail } from '../data/output-tail.js';
import { usePolled } from '../data/polling.js';
import { Card, Empty, Loaded } from './basics.js';

/** Stays at the end as text arrives, unless the reader has scrolled up. */
function Terminal({ text, isCut, isComplete }: Tail): JSX.Element {
  const element = useRef<HTMLPreElement>(null);
  const isFollowing = useRef(true);
  useLayoutEffect(() => {
    if (isFollowing.current) element.current?.scrollTo(0, element.current.scrollHeight);
  }, [text]);
  if (text === '') return <Empty>{isComplete ? 'It printed nothing.' : 'Nothing printed yet.'}</Empty>;
  return (
    <>
      {isCut && (
        <p class="note">
          Only the latest part is kept here. <code>xce logs</code> prints all of it.
        </p>
      )}
      <pre
        ref={element}
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          isFollowing.current = scrollHeight - scrollTop - clientHeight < 8;
        }}
      >
        {text}
      </pre>
    </>
  );
}

function AttemptOutput({ cluster, id, attempt }: { cluster: Cluster; id: string; attempt: number }): JSX.Element {
  const tail = useMemo(() => new OutputTail(cluster, id, attempt), [cluster, id, attempt]);
  const polled = usePolled(`${id} ${attempt}`, () => tail.advance());
  return <Loaded from={polled}>{(value) => <Terminal {...value} />}</Loaded>;
}

export function Output({ cluster, job: { id, attempts } }: { cluster: Cluster; job: Job }): JSX.Element {
  const [chosen, choose] = useState<number>();
  const attempt = chosen ?? attempts.at(-1)?.attempt;
  const picker = attempts.length > 1 && (
    <select aria-label="Attempt" value={attempt} onChange={(event) => choose(Number(event.currentTarget.value))}>
      {attempts.map((one) => (
        <option value={one.attempt}>Attempt {one.attempt}</option>
      ))}
    </select>
  );
  return (
    <Card title="Output" aside={picker}>
      {attempt ? <AttemptOutput cluster={cluster} id={id} attempt={attempt} /> : <Empty>It has not run.</Empty>}
    </Card>
  );
}
