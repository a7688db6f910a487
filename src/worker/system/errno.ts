import { getSystemErrorMap } from 'node:util';

/** Such as `ENOENT (no such file or directory)`. */
export function describeErrno(code: string): string {
  const meaning = [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1];
  return meaning ? `${code} (${meaning})` : code;
}

/** Runs `action`. A failure says `cannot ${what}`, and its errno or message. */
export function explaining<T>(what: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Error(`cannot ${what}: ${code ? describeErrno(code) : message}`, { cause: error });
  }
}
