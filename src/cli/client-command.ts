// The flags that commands share when they talk to a cluster.
import type { Command } from 'commander';
import { withAccessOptions, type AccessFlags } from './input/access.js';
import { duration, nonEmpty } from './input/values.js';

export interface ClientFlags extends AccessFlags {
  readonly retryFor?: number;
  readonly json?: boolean;
  readonly stale?: boolean;
  readonly key?: string;
}

export function clientCommand(parent: Command, usage: string, summary: string): Command {
  return withAccessOptions(parent.command(usage).description(summary).optionsGroup('Cluster options:'))
    .option('--retry-for <duration>', 'how long to keep trying through an outage (default: 30s)', duration)
    .optionsGroup('Options:')
    .option('--json', 'print what the API returns');
}

export function readCommand(parent: Command, usage: string, summary: string): Command {
  return clientCommand(parent, usage, summary).option('--stale', "accept any controller's own state; needs no leader");
}

export function writeCommand(parent: Command, usage: string, summary: string): Command {
  const help = 'an idempotency key: a repeat with the same key has no further effect';
  return clientCommand(parent, usage, summary).option('--key <key>', help, nonEmpty);
}
