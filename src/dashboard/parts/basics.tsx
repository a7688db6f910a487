import type { ComponentChildren, JSX } from 'preact';
import type { Failure } from '../../protocol/errors.js';
import type { Polled } from '../data/polling.js';
import { words } from '../format.js';

type Parent<Props = unknown> = Props & { children: ComponentChildren };

const tones = {
  good: ['done', 'active', 'open', 'streaming', 'CLEAN'],
  busy: ['leader', 'starting', 'running'],
  wary: ['candidate', 'catchingUp', 'silent', 'draining', 'paused', 'closed', 'unavailable', 'TRUNCATED'],
  bad: ['failed', 'lost', 'fenced', 'unreachable', 'disconnected', 'CORRUPT', 'DIVERGENT'],
};

/** A state as a word; its colour only repeats what the word says. */
export function Badge({ state, prefix }: { state: string; prefix?: string }): JSX.Element {
  const [tone = ''] = Object.entries(tones).find(([, states]) => states.includes(state)) ?? [];
  return <span class={`badge ${tone}`}>{prefix ? `${prefix} ${words(state)}` : words(state)}</span>;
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

/** A heading that starts with `#` is over numbers. */
export function Table({ columns, children }: Parent<{ columns: readonly string[] }>): JSX.Element {
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th class={column.startsWith('#') ? 'number' : undefined}>{column.replace('#', '')}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Empty({ children }: Parent): JSX.Element {
  return <p class="empty">{children}</p>;
}

export function Problem({ error, isStale }: { error: Failure; isStale?: boolean }): JSX.Element {
  if (error.code === 'forbidden') return <Empty>Your token does not allow this: {error.message}.</Empty>;
  return (
    <p class="problem">
      {isStale ? 'Not up to date' : 'Could not load this'}: {error.message}.{error.retriable && ' Trying again.'}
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
