import { useEffect, useState } from 'preact/hooks';

const storageKey = 'xce.token';

interface SignIn {
  readonly token: string | null;
  /** Why the last token was dropped, if the cluster refused it. */
  readonly refusal?: string;
}

/** A sign-in link carries the token in its fragment, which no server sees. It leaves the address bar here. */
function currentSignIn(): SignIn {
  const linked = location.hash.startsWith('#token=') && new URLSearchParams(location.hash.slice(1)).get('token');
  if (linked) {
    history.replaceState(null, '', location.pathname);
    sessionStorage.setItem(storageKey, linked);
  }
  return { token: sessionStorage.getItem(storageKey) };
}

/** The token lasts as long as the tab. */
export function useSignIn(): SignIn & { signIn(token: string): void; signOut(refusal?: string): void } {
  const [signedIn, setSignedIn] = useState(currentSignIn);
  useEffect(() => {
    const follow = (): void => setSignedIn(currentSignIn());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return {
    ...signedIn,
    signIn(token) {
      sessionStorage.setItem(storageKey, token);
      setSignedIn({ token });
    },
    signOut(refusal) {
      sessionStorage.removeItem(storageKey);
      setSignedIn({ token: null, refusal });
    },
  };
}
