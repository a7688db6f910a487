import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Failure } from '../../protocol/errors.js';
import type { Cluster } from '../data/cluster.js';
import { freshKey } from '../data/request.js';

export function CancelButton({ cluster, id }: { cluster: Cluster; id: string }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [key, setKey] = useState(freshKey);
  const [{ isSending, error }, setProgress] = useState<{ isSending?: boolean; error?: Failure }>({});

  async function cancel(): Promise<void> {
    setProgress({ isSending: true });
    const answer = await cluster.call<'cancel'>(`/jobs/${encodeURIComponent(id)}/cancel`, key);
    setProgress(answer.ok ? {} : { error: answer.error });
    if (!answer.ok) return;
    // The job may be retried before the page sees it end, and the old key would then cancel nothing.
    setKey(freshKey());
    dialog.current?.close();
  }

  return (
    <>
      <button onClick={() => dialog.current?.showModal()}>Cancel job…</button>
      <dialog ref={dialog} aria-labelledby="cancel-title" onClose={() => setProgress({})}>
        <h2 id="cancel-title">Cancel job {id}?</h2>
        <p>
          If it is running, its processes are stopped. <code>xce retry</code> runs it again.
        </p>
        {error && (
          <p class="banner bad" role="alert">
            {error.outcome === 'unknown' ? 'It may not have been cancelled' : 'It was not cancelled'}: {error.message}.
          </p>
        )}
        <footer>
          <button onClick={() => dialog.current?.close()}>Keep it</button>
          <button class="danger" disabled={isSending} onClick={() => void cancel()}>
            Cancel it
          </button>
        </footer>
      </dialog>
    </>
  );
}
