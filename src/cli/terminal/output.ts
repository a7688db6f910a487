/** Control characters, and the marks that break or reorder a line. */
// eslint-disable-next-line no-control-regex -- \p{Cc} and \p{Bidi_Control}, spelt out because they are slow to compile
const unprintable = /[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const shortEscapes: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** Makes text safe to show on one line of a terminal. The escapes are JSON's, so a line of JSON stays valid. */
export function printable(text: string): string {
  return text.replace(
    unprintable,
    (character) => shortEscapes[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** As a shell would need it typed. */
export function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

const eraseLine = '\r\x1b[K';
let status = '';
let openedStderr: NodeJS.WriteStream | undefined;

/** Opened only when there is something to say. Its failure is no reason to stop. */
function stderr(): NodeJS.WriteStream {
  return (openedStderr ??= process.stderr.on('error', () => undefined));
}

/** Results go to stdout. Everything is escaped here, so that no caller can forget to. */
export function print(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, process.stdout.isTTY ? 2 : 0).split('\n'));
}

/** Progress and errors go to stderr. */
export function note(line: string): void {
  showStatus('');
  stderr().write(`${printable(line)}\n`);
}

/** Rewrites the last line of the terminal on stderr. It is cut to fit, since a wrapped line cannot be erased. */
export function showStatus(line: string): void {
  if (line === status) return;
  status = line;
  stderr().write(eraseLine + printable(line).slice(0, (process.stderr.columns || 80) - 1));
}

/** Copies unchanged, no faster than it is read: to stdout, unless that is kept for JSON. */
export async function copyOut(chunks: AsyncIterable<Uint8Array>, toStderr = false): Promise<void> {
  for await (const chunk of chunks) {
    if (toStderr) await new Promise((written) => stderr().write(chunk, written));
    else if (!process.stdout.write(chunk)) await drained();
  }
}

export async function drained(): Promise<void> {
  if (process.stdout.writableNeedDrain) await new Promise((resolve) => process.stdout.once('drain', resolve));
}

/** A reader that has had enough, as `head` has, is no error. */
export function exitWhenOutputFails(failureCode: number): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') process.exit();
    note(`error: cannot write the output: ${error.message}`);
    process.exit(failureCode);
  });
}

/** Spares a finished command the closing of its sockets and of Node, unless a slow reader still has output to take. */
export async function exitIfFlushed(): Promise<void> {
  // A write that failed is reported only on a later tick.
  await new Promise((resolve) => setImmediate(resolve));
  if (process.stdout.writableLength === 0 && !openedStderr?.writableLength) process.exit();
}

/** Local for a person at a terminal, and otherwise as the API gives it. */
export function shownTime(iso: string | null): string | null {
  if (iso === null || !process.stdout.isTTY) return iso;
  const time = new Date(iso);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace('T', ' ');
}
