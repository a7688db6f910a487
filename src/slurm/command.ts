// What Slurm's commands share: their shape, their connection, their caller and their way of speaking.
import { userInfo } from 'node:os';
import { note, printable } from '../cli/terminal/output.js';
import { connect, XceError, type Client } from '../client/index.js';
import { secretOwner } from '../protocol/roles.js';
import { BadOption, type Options, type OptionTable } from './syntax/options.js';
import { secondMs } from './syntax/times.js';

/** The release whose behaviour is matched. Tools choose their flags by it. */
export const slurmVersion = '22.05.8';
export const versionLine = `slurm ${slurmVersion}`;
export const clusterName = 'xce';
/** How long a finished job stays in `squeue -t all`. */
export const minJobAgeMs = 300 * secondMs;

export interface SlurmCommand<Name extends string = string> {
  readonly usage: string;
  readonly options: OptionTable<Name>;
  /** The exit code for a bad option; 1 by default. */
  readonly usageCode?: number;
  /** A variable that can hold the exit code for its other errors. */
  readonly errorCodeVariable?: string;
  /** Resolves to the exit code. */
  run(options: Options<Name>, session: Session): Promise<number>;
}

/** A failure whose words programs look for, so it is printed with nothing before it. */
export class PlainError extends Error {}

/** Scripts choose such a code to tell the command's failures from their program's. */
export function exitCodeIn(variable: string | undefined): number | undefined {
  const code = Number(variable && process.env[variable]);
  return Number.isInteger(code) && code > 0 && code < 256 ? code : undefined;
}

export function hasCode(error: unknown, ...codes: XceError['code'][]): error is XceError {
  return error instanceof XceError && codes.includes(error.code);
}

export interface Caller {
  readonly owner: string;
  /** As Slurm would call them. The cluster secret is nobody's, so its holder goes by their Unix name. */
  readonly name: string;
  readonly isAdmin: boolean;
}

function unixName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a uid that has no name.
    return process.env.USER ?? 'nobody';
  }
}

/** One run of a command. It connects only once it needs the cluster. */
export class Session {
  private connecting: Promise<Client> | undefined;
  private identifying: Promise<Caller> | undefined;

  constructor(
    readonly command: string,
    /** Where `xce slurm install` put the command, if it was run from there. */
    readonly folder: string | undefined,
  ) {}

  /** How long an outage is waited out. */
  get patienceMs(): number {
    const seconds = process.env.XCE_SLURM_PATIENCE || '30';
    if (!/^\d+$/.test(seconds)) throw new BadOption('XCE_SLURM_PATIENCE must be a number of seconds');
    return Number(seconds) * secondMs;
  }

  client(): Promise<Client> {
    return (this.connecting ??= connect({ retryForMs: this.patienceMs }));
  }

  caller(): Promise<Caller> {
    return (this.identifying ??= this.client().then(async (client) => {
      const { owner, role } = await client.call('whoAmI', {});
      return { owner, name: owner === secretOwner ? unixName() : owner, isAdmin: role === 'admin' };
    }));
  }

  /** Tools name the user by the Unix account, whose token may have another owner. */
  async ownersOf(users: readonly string[]): Promise<string[]> {
    const { owner } = await this.caller();
    const own = [unixName(), String(process.getuid?.())];
    return [...new Set(users.flatMap((user) => (own.includes(user) ? [owner] : [user])))];
  }

  say(text: string): void {
    note(`${this.command}: ${text}`);
  }

  readonly warn = (text: string): void => this.say(`warning: ${text}`);

  async close(): Promise<void> {
    await (await this.connecting?.catch(() => undefined))?.close();
  }
}

/** For lines whose values have been made `printable`. A format's own tabs and colours must stay. */
export function writeLines(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join('\n')}\n`);
}

/** `Name=value` pairs, as scontrol shows them. One that is undefined is left out. */
export function pairsLine(pairs: Readonly<Record<string, string | number | undefined>>): string {
  return Object.entries(pairs)
    .flatMap(([name, value]) => (value === undefined ? [] : [`${name}=${printable(String(value))}`]))
    .join(' ');
}

/** Runs `show` once, or for ever with `seconds` between. */
export async function repeating(seconds: number | undefined, show: () => Promise<void>): Promise<number> {
  for (await show(); seconds !== undefined; await show()) {
    writeLines(['']);
    await new Promise((resolve) => setTimeout(resolve, seconds * secondMs));
  }
  return 0;
}

export const noJson = ['', '`xce jobs --json` and `xce workers list --json` print JSON'] as const;

/** There is one cluster, and no other may pass for it. */
export function requireOwnCluster(names: readonly string[] = []): void {
  const other = names.find((name) => ![clusterName, 'all', '-1'].includes(name));
  if (other !== undefined) throw new Error(`No cluster '${other}' known: --clusters can name only ${clusterName}`);
}
