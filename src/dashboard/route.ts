import { useLayoutEffect, useState } from 'preact/hooks';

/** A view loads after it is shown, so it may take this long to grow back to where the reader was. */
const restoreScrollForMs = 5000;
const maxRememberedScrolls = 100;

/** The fragment, read as `#/section/item?query`. */
export interface Route {
  readonly section: string;
  readonly item: string | undefined;
  readonly query: Query;
}

export type Query = Readonly<Record<string, string | undefined>>;

/** One entry of the tab's history, and how far down it is to be shown. */
interface Visit extends Route {
  readonly key: string;
  readonly scrollY: number;
}

const scrolls = new Map<string, number>();

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Back returns to where the reader was, a change of filter stays put, and another view starts at its top. */
function currentVisit(previous?: Visit): Visit {
  const [, section = 'cluster', name, search] = /^#\/([^/?]+)\/?([^?]+)?(\?.*)?$/.exec(location.hash) ?? [];
  const item = name && decoded(name);
  const key = typeof history.state === 'string' ? history.state : String(Math.random());
  history.replaceState(key, '');
  if (previous) scrolls.set(previous.key, scrollY);
  for (const oldest of [...scrolls.keys()].slice(0, -maxRememberedScrolls)) scrolls.delete(oldest);
  const isSameView = previous?.section === section && previous.item === item;
  const query = Object.fromEntries(new URLSearchParams(search));
  return { section, item, query, key, scrollY: scrolls.get(key) ?? (isSameView ? scrollY : 0) };
}

/** Keeps scrolling to `top` as the page grows, until it gets there or the reader takes over. Returns how to stop. */
function restoreScroll(top: number): () => void {
  const ended = new AbortController();
  const stop = (): void => ended.abort();
  const growth = new ResizeObserver(() => {
    scrollTo(0, top);
    if (Math.abs(scrollY - top) < 1) stop();
  });
  growth.observe(document.body);
  ended.signal.addEventListener('abort', () => growth.disconnect());
  for (const type of ['wheel', 'pointerdown', 'keydown']) addEventListener(type, stop, { signal: ended.signal });
  setTimeout(stop, restoreScrollForMs);
  return stop;
}

export function useRoute(): Route {
  const [visit, setVisit] = useState(() => currentVisit());
  useLayoutEffect(() => {
    history.scrollRestoration = 'manual';
    const follow = (): void => setVisit(currentVisit(visit));
    addEventListener('hashchange', follow);
    const stopRestoring = restoreScroll(visit.scrollY);
    return () => {
      removeEventListener('hashchange', follow);
      stopRestoring();
    };
  }, [visit]);
  return visit;
}

export function useTitle(title: string): void {
  useLayoutEffect(() => void (document.title = `${title} · xce`), [title]);
}

/** Leaves out the fields that are empty. */
export function withQuery(path: string, query: Query): string {
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return search.size > 0 ? `${path}?${search}` : path;
}

export function go(path: string, query: Query = {}): void {
  location.hash = withQuery(path, query);
}

/** These are paths both of the page and of the API. */
export const jobPath = (id: string): string => `/jobs/${encodeURIComponent(id)}`;
export const workerPath = (name: string): string => `/workers/${encodeURIComponent(name)}`;
