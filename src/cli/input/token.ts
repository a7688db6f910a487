import { UsageError } from '../failure.js';
import { readTextFile } from './text-file.js';

/** A token travels in an HTTP header. The message never shows it. */
function checked(text: string, source: string): string {
  const token = text.trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new UsageError(
    `${source} must hold one token, of printable ASCII without spaces; \`xce token secret\` makes one`,
  );
}

export function readTokenFile(path: string): string {
  return checked(readTextFile(path, 'token file'), `the token file ${path}`);
}

/** From `--token-file`, or else from XCE_TOKEN. */
export function givenToken(tokenFile: string | undefined): string | undefined {
  if (tokenFile !== undefined) return readTokenFile(tokenFile);
  return process.env.XCE_TOKEN ? checked(process.env.XCE_TOKEN, 'XCE_TOKEN') : undefined;
}
