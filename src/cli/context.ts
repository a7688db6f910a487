import { connect, XceError, type Client } from '../client/index.js';
import type { ClientFlags } from './client-command.js';
import { exitCodes, reportFailure } from './failure.js';
import { givenAccess, type Access } from './input/access.js';
import { exitWhenOutputFails, note, print, printJson, quoted } from './terminal/output.js';

/** An election is over well within this, and is not worth a word. */
const quietRetryMs = 2000;

const nextSteps: Partial<Record<XceError['code'], string>> = {
  unauthenticated: 'Check the token (XCE_TOKEN or --token-file) and, with TLS, the CA (XCE_TLS_CA or --tls-ca).',
  no_leader: 'Check the addresses, and that a majority of the controllers is up.',
  no_quorum: 'Bring back a majority of the controllers: `xce status` shows which are missing.',
  not_ready: 'Try again, or allow longer with --retry-for.',
  fenced: '`xce status --node HOST:PORT` says why a controller is fenced.',
  worker_unreachable: 'Output is kept on the worker: `xce workers list` shows whether it is up.',
};

const installNewer =
  'The cluster runs an older release. Install this one on every controller, then run `xce cluster upgrade`.';

/** A command sends only what its own release knows, so this is how an older controller answers it. */
export function isUnknownToCluster(error: unknown): boolean {
  return error instanceof XceError && /^(this controller has no operation|Unrecognized keys?:) "/.test(error.message);
}

/** One run of a client command. */
export class CommandContext {
  /** What to say if the user interrupts now. */
  parting: string | undefined;
  /** Set once a change has been sent. */
  key: string | undefined;

  constructor(
    readonly client: Client,
    /** For a further connection: a token file may be a pipe, which can be read only once. */
    readonly access: Access,
    private readonly flags: ClientFlags,
  ) {}

  show<Value>(value: Value, render: (value: Value) => readonly string[]): void {
    if (this.flags.json) printJson(value);
    else print(render(value));
  }

  /** Sends a change under a key that we choose here, so that we can name it whenever the outcome is in doubt. */
  async change<Value>(send: (key: string) => Promise<Value>): Promise<Value> {
    this.key ??= this.flags.key ?? crypto.randomUUID();
    this.parting = howToRetry(this.key);
    try {
      return await send(this.key);
    } finally {
      this.parting = undefined;
    }
  }
}

function howToRetry(key: string): string {
  return `This may still take effect. To find out safely, repeat the command with --key ${quoted(key)}`;
}

/** Says what went wrong and what to do next, and returns the exit code. */
export function reportCallFailure(error: unknown, key: string | undefined): number {
  if (!(error instanceof XceError)) return reportFailure(error);
  note(`error: ${error.message}`);
  const isInDoubt = error.outcome === 'unknown' && error.code !== 'gone' && key !== undefined;
  const nextStep = isInDoubt ? howToRetry(key) : isUnknownToCluster(error) ? installNewer : nextSteps[error.code];
  if (nextStep) note(nextStep);
  return error.code === 'invalid' ? exitCodes.usage : exitCodes.failed;
}

/** Tells of an outage once it has lasted, and once only. */
function outageReporter(): (error: Error) => void {
  let [beganAt, lastAt, isReported] = [0, -Infinity, false];
  return (error) => {
    const now = process.uptime() * 1000;
    if (now - lastAt > 5 * quietRetryMs) [beganAt, isReported] = [now, false];
    lastAt = now;
    if (isReported || now - beganAt < quietRetryMs) return;
    isReported = true;
    note(`still trying: ${error.message}`);
  };
}

/** Connects, runs `work` and reports its failure. If it `waits` for jobs, our own failure must not pass for theirs. */
export async function withCluster(
  flags: ClientFlags,
  work: (context: CommandContext) => Promise<void>,
  { waits = false } = {},
): Promise<void> {
  const access = givenAccess(flags);
  const failureCode = waits ? exitCodes.failedWhileWaiting : exitCodes.failed;
  let context: CommandContext | undefined;
  if (waits) process.exitCode = failureCode;
  exitWhenOutputFails(failureCode);
  process.once('SIGINT', () => {
    if (context?.parting) note(context.parting);
    process.exit(exitCodes.interrupted);
  });
  try {
    context = new CommandContext(
      await connect({ ...access, retryForMs: flags.retryFor, onRetry: outageReporter() }),
      access,
      flags,
    );
    await work(context);
  } catch (error) {
    const code = reportCallFailure(error, context?.key);
    // Without a connection it is the cluster that could not be found, not the command line that was wrong.
    process.exitCode = waits && !(context && code === exitCodes.usage) ? failureCode : code;
  } finally {
    await context?.client.close();
  }
}
