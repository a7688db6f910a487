import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { useTitle } from '../route.js';

export function SignIn({ refusal, signIn }: { refusal?: string; signIn: (token: string) => void }): JSX.Element {
  const field = useRef<HTMLInputElement>(null);
  useTitle('Sign in');
  // `autofocus` works only once for a page, and this form comes back after a wrong token.
  useLayoutEffect(() => field.current?.focus(), [refusal]);
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          const token = field.current?.value.trim() ?? '';
          event.currentTarget.reset();
          signIn(token);
        }}
      >
        <h1 class="brand">
          <img src="/dashboard/icon.svg" alt="" />
          Sign in to xce
        </h1>
        {refusal && (
          <p class="banner bad" role="alert">
            You are not signed in: {refusal}.
          </p>
        )}
        <label>
          Token
          <input type="password" required ref={field} />
        </label>
        <button class="primary">Sign in</button>
        <p class="muted">
          Use the token that you give the <code>xce</code> command. It is kept until you sign out, or close the last tab
          of this page.
        </p>
      </form>
    </main>
  );
}
