import { useEffect, useState } from 'preact/hooks';

const storageKey = 'xce.token';
/** How long a new tab waits for another to answer before it shows the form. A later answer still counts. */
const askTabsMs = 300;
const malformed = 'the token has a character that no token has, so it may have been cut short when it was copied';

interface SignIn {
  readonly token: string | null;
  /** Why the last token was dropped, if it was refused. */
  readonly refusal?: string;
  readonly isAskingTabs?: boolean;
}

type TabMessage = { type: 'ask' } | { type: 'offer' | 'signedOut'; token: string };

/** Reaches the other tabs of this origin, so that a token is shared without being saved. */
const tabs = new BroadcastChannel(storageKey);
const tellTabs = (message: TabMessage): void => tabs.postMessage(message);
const keptToken = (): string | null => sessionStorage.getItem(storageKey);

function drop(refusal?: string): SignIn {
  sessionStorage.removeItem(storageKey);
  return { token: null, refusal };
}

/** A browser would refuse to send a token that is not printable ASCII, as if no controller answered. */
function keep(token: string): SignIn {
  if (!/^[ -~]+$/.test(token)) return drop(malformed);
  sessionStorage.setItem(storageKey, token);
  return { token };
}

/** A sign-in link carries the token in its fragment, which no server sees. It leaves the address bar here. */
function takeLink(): SignIn | undefined {
  if (!location.hash.startsWith('#token=')) return undefined;
  const token = new URLSearchParams(location.hash.slice(1)).get('token')?.trim();
  history.replaceState(null, '', location.pathname);
  return token ? keep(token) : undefined;
}

/** The token lasts until a sign-out, or until the last tab that has it is closed. */
export function useSignIn(): SignIn & { signIn(token: string): void; signOut(refusal?: string): void } {
  const [signedIn, setSignedIn] = useState((): SignIn => takeLink() ?? { token: keptToken(), isAskingTabs: true });
  useEffect(() => {
    let wantsOffer = signedIn.isAskingTabs;
    function followLink(): void {
      const linked = takeLink();
      if (linked) setSignedIn(linked);
    }
    tabs.onmessage = ({ data }: MessageEvent<TabMessage>): void => {
      const token = keptToken();
      if (data.type === 'ask' && token) tellTabs({ type: 'offer', token });
      if (data.type === 'signedOut' && data.token === token) setSignedIn(drop());
      if (data.type !== 'offer') return;
      if (wantsOffer && !token) setSignedIn(keep(data.token));
      wantsOffer = false;
    };
    if (signedIn.token) wantsOffer = false;
    if (wantsOffer) tellTabs({ type: 'ask' });
    const timer = setTimeout(() => setSignedIn((now) => ({ ...now, isAskingTabs: false })), askTabsMs);
    addEventListener('hashchange', followLink);
    followLink();
    return () => {
      clearTimeout(timer);
      removeEventListener('hashchange', followLink);
    };
  }, []);
  return {
    ...signedIn,
    signIn: (token) => setSignedIn(keep(token)),
    signOut(refusal) {
      const token = keptToken();
      if (token && refusal === undefined) tellTabs({ type: 'signedOut', token });
      setSignedIn(drop(refusal));
    },
  };
}
