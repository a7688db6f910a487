// uvu, with what it lacks: a time limit for each test, clean-ups that always run, and failure on any thrown value.
import { suite as uvuSuite } from 'uvu';

export interface TestContext {
  /** Runs when the test ends, however it ends; the last registered runs first. */
  defer(cleanup: () => unknown): void;
}

type Body = (context: TestContext) => unknown;
type Test = (title: string, body: Body, options?: { timeoutMs?: number }) => void;

const defaultTimeoutMs = 240_000;

async function runTest(body: Body, timeoutMs: number) {
  const cleanups: (() => unknown)[] = [];
  const errors: unknown[] = [];
  let timer;
  const timeout = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`the test took over ${timeoutMs} ms`)), timeoutMs);
  });
  const attempt = async (step: () => unknown) => {
    try {
      await step();
    } catch (error) {
      errors.push(error);
    }
  };
  await attempt(() => Promise.race([body({ defer: (cleanup) => void cleanups.push(cleanup) }), timeout]));
  clearTimeout(timer);
  for (const cleanup of cleanups.reverse()) await attempt(cleanup);
  if (errors.length > 0) throw errors[0] instanceof Error ? errors[0] : new Error(`thrown: ${String(errors[0])}`);
}

/** Declares a file's tests. `ONLY=text` runs those whose title contains the text. */
export function suite(name: string, declare: (test: Test) => void) {
  const tests = uvuSuite(name);
  declare((title, body, { timeoutMs = defaultTimeoutMs } = {}) => {
    if (title.includes(process.env.ONLY ?? '')) tests(title, () => runTest(body, timeoutMs));
  });
  tests.run();
}
