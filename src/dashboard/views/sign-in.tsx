import type { JSX } from 'preact';
import { useState } from 'preact/hooks';

export function SignIn({ refusal, signIn }: { refusal?: string; signIn: (token: string) => void }): JSX.Element {
  const [token, setToken] = useState('');
  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          signIn(token.trim());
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
          <input
            type="password"
            required
            autofocus
            pattern="[ -~]+"
            title="A token is printable ASCII"
            onInput={(event) => setToken(event.currentTarget.value)}
          />
        </label>
        <button class="primary">Sign in</button>
        <p class="muted">
          Use the token that you give the <code>xce</code> command. It is kept until you close this tab.
        </p>
      </form>
    </main>
  );
}
