import { useEffect, useState } from 'preact/hooks';

/** The fragment, read as `#/section/item?query`. */
export interface Route {
  readonly section: string;
  readonly item: string | undefined;
  readonly query: Query;
}

export type Query = Readonly<Record<string, string | undefined>>;

function currentRoute(): Route {
  const [, section = 'cluster', item, search] = /^#\/([^/?]+)\/?([^?]+)?(\?.*)?$/.exec(location.hash) ?? [];
  return { section, item, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return route;
}

/** Leaves out the fields that are empty. */
export function withQuery(path: string, query: Query): string {
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return search.size > 0 ? `${path}?${search}` : path;
}
