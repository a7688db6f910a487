/** The token rides in the fragment, which a browser sends to no server. */
export function signInLink([address]: readonly string[], token: string): string {
  return `http://${address}/#token=${encodeURIComponent(token)}`;
}
