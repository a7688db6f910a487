import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Failure } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import type { Cluster } from '../data/cluster.js';
import { reloadAll } from '../data/polling.js';
import { freshKey } from '../data/request.js';
import { Sentence } from './basics.js';

export interface Action {
  readonly label: string;
  /** Under /v1. */
  readonly path: string;
  /** Without this, one click does it. */
  readonly question?: {
    readonly title: string;
    readonly detail: string;
    readonly yes: string;
    readonly no: string;
    readonly takesReason?: boolean;
  };
}

/** An action that has been chosen, and has not yet succeeded. */
interface Attempt {
  readonly action: Action;
  readonly key: string;
  readonly isSending?: boolean;
  readonly error?: Failure;
}

function Dialog(props: { attempt: Attempt; onSend: (input: object) => void; onClose: () => void }): JSX.Element {
  const { action, isSending, error } = props.attempt;
  const { title = action.label, detail, yes = 'Try again', no = 'Close', takesReason } = action.question ?? {};
  const dialog = useRef<HTMLDialogElement>(null);
  const reason = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={props.onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!isSending) props.onSend({ reason: reason.current?.value.trim() || undefined });
        }}
      >
        <h2>{title}</h2>
        {detail && <p>{detail}</p>}
        {takesReason && (
          <label>
            Reason, for others to see
            <input ref={reason} maxLength={limits.nameLength} />
          </label>
        )}
        {error && (
          <p class="banner bad" role="alert">
            {error.outcome === 'unknown' ? 'It may not have been done' : 'It was not done'}:{' '}
            <Sentence text={error.message} />.
          </p>
        )}
        <footer>
          <button type="button" onClick={() => dialog.current?.close()}>
            {no}
          </button>
          <button class="primary" aria-disabled={isSending}>
            {yes}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

/** Buttons for the actions that are on offer. The group keeps the keyboard's focus when one of them goes away. */
export function Actions(props: {
  cluster: Cluster;
  subject: string;
  offered: readonly (Action | false)[];
}): JSX.Element {
  const group = useRef<HTMLDivElement>(null);
  const [attempt, setAttempt] = useState<Attempt>();
  const hasSucceeded = useRef(false);
  useLayoutEffect(() => {
    if (hasSucceeded.current) group.current?.focus();
    hasSucceeded.current = false;
  }, [attempt]);

  async function send(chosen: Attempt, input: object): Promise<void> {
    const { action, key } = chosen;
    setAttempt({ ...chosen, isSending: true });
    const answer = await props.cluster.send(action.path, { key, input });
    hasSucceeded.current = answer.ok;
    if (answer.ok) setAttempt(undefined);
    // The same key makes a second try safe. After a refusal it would only get that refusal again.
    else setAttempt({ action, key: answer.error.outcome === 'unknown' ? key : freshKey(), error: answer.error });
    reloadAll();
  }

  function choose(action: Action): void {
    if (attempt?.isSending) return;
    const chosen = { action, key: freshKey() };
    if (action.question) setAttempt(chosen);
    else void send(chosen, {});
  }

  return (
    <div class="actions" role="group" aria-label={`Actions on ${props.subject}`} tabIndex={-1} ref={group}>
      {props.offered.flatMap((action) =>
        action ? (
          <button key={action.path} aria-disabled={attempt?.isSending} onClick={() => choose(action)}>
            {action.label}
            {action.question && '…'}
          </button>
        ) : (
          []
        ),
      )}
      {attempt && (attempt.action.question ?? attempt.error) && (
        <Dialog attempt={attempt} onSend={(input) => void send(attempt, input)} onClose={() => setAttempt(undefined)} />
      )}
    </div>
  );
}
