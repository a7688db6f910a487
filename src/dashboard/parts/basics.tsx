import type { ComponentChildren, JSX } from 'preact';
import type { Failure } from '../../protocol/errors.js';
import type { Polled } from '../data/polling.js';
import { absent, count, moment, words } from '../format.js';
import { jobPath, workerPath } from '../route.js';

const maxLinksListed = 12;

type Parent<Props = unknown> = Props & { children: ComponentChildren };

const tones = {
  good: ['done', 'active', 'open', 'streaming', 'sound', 'healed'],
  busy: ['leader', 'starting', 'running'],
  wary: ['candidate', 'catchingUp', 'silent', 'draining', 'drained', 'paused', 'closed', 'unavailable'],
  bad: ['failed', 'lost', 'out', 'fenced', 'unreachable', 'disconnected'],
};

export function toneOf(state: string): string {
  return Object.entries(tones).find(([, states]) => states.includes(state))?.[0] ?? '';
}

/** A state as a word; its colour only repeats what the word says. */
export function Badge({ state, tone = toneOf(state) }: { state: string; tone?: string }): JSX.Element {
  return <span class={`badge ${tone}`}>{words(state)}</span>;
}

export function Time({ at }: { at: string }): JSX.Element {
  return <time dateTime={at}>{moment(at)}</time>;
}

/** Text that a controller wrote for a terminal, with its `commands` set as code and its times made local. */
export function Sentence({ text }: { text: string }): JSX.Element {
  // A time inside a path stays as it is.
  const parts = text.split(/(`[^`]+`|(?<!\S)\d{4}-\d\d-\d\dT[\d:.]+Z)/);
  const special = (part: string): JSX.Element =>
    part.startsWith('`') ? <code>{part.slice(1, -1)}</code> : <Time at={part} />;
  return <>{parts.map((part, index) => (index % 2 === 0 ? part : special(part)))}</>;
}

/** Links to jobs or workers, with commas between them. */
export function Links(props: { to: 'jobs' | 'workers'; names: readonly string[]; max?: number }): JSX.Element {
  const { to, names, max = maxLinksListed } = props;
  const pathOf = to === 'jobs' ? jobPath : workerPath;
  return (
    <>
      {names.slice(0, max).map((name, index) => (
        <>
          {index > 0 && ', '}
          <a href={`#${pathOf(name)}`}>{name}</a>
        </>
      ))}
      {names.length > max && ` and ${count(names.length - max)} more`}
    </>
  );
}

export function Card({ title, aside, children }: Parent<{ title: string; aside?: ComponentChildren }>): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="muted">{aside}</div>
      </header>
      {children}
    </section>
  );
}

/** Cells by heading. A heading that starts with `#` is over numbers, and one that starts with `~` over prose. */
export type Columns<Row> = Readonly<Record<string, ((row: Row) => ComponentChildren) | false | undefined>>;

const columnClasses: Readonly<Record<string, string>> = { '#': 'number', '~': 'prose' };

/** The first column names the row. On a narrow screen each row becomes a block, and each cell gets its heading. */
export function Table<Row>(props: {
  rows: readonly Row[];
  keyOf: (row: Row) => string | number;
  columns: Columns<Row>;
}): JSX.Element {
  const columns = Object.entries(props.columns).flatMap(([heading, cell]) =>
    cell ? { label: heading.replace(/^[#~]/, ''), kind: columnClasses[heading.charAt(0)] ?? '', cell } : [],
  );
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map(({ label, kind }) => (
              <th class={kind}>{label}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map((row) => (
            <tr key={props.keyOf(row)}>
              {columns.map(({ label, kind, cell }, index) => {
                const content = cell(row);
                const isBlank = !content && content !== 0;
                if (index === 0) return <th scope="row">{content}</th>;
                return (
                  <td class={isBlank ? `${kind} blank` : kind} data-label={label}>
                    {isBlank ? absent : content}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Leaves out the facts that are empty. */
export function Facts({ of }: { of: Readonly<Record<string, ComponentChildren>> }): JSX.Element {
  return (
    <dl class="facts">
      {Object.entries(of).flatMap(([name, value]) =>
        value ? (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ) : (
          []
        ),
      )}
    </dl>
  );
}

export function Empty({ children }: Parent): JSX.Element {
  return <p class="empty">{children}</p>;
}

export function Problem({ error, isStale }: { error: Failure; isStale?: boolean }): JSX.Element {
  if (error.code === 'forbidden') return <Empty>Your token does not allow this: {error.message}.</Empty>;
  return (
    <p class="problem">
      {isStale ? 'Not up to date' : 'Could not load this'}: <Sentence text={error.message} />.
      {error.retriable && ' Trying again.'}
    </p>
  );
}

export function Loaded<Value>(props: { from: Polled<Value>; children: (value: Value) => JSX.Element }): JSX.Element {
  const { value, error } = props.from;
  return (
    <>
      {error && <Problem error={error} isStale={value !== undefined} />}
      {value === undefined ? !error && <Empty>Loading…</Empty> : props.children(value)}
    </>
  );
}
