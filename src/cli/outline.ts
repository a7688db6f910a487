import { Command, type Option } from 'commander';
import type { Group } from './program.js';

/** A command with the words that lead to it. Completion and the reference in the docs are both made from these. */
export interface Entry {
  readonly path: readonly string[];
  readonly command: Command;
  readonly options: readonly Option[];
}

function entriesOf(command: Command, path: readonly string[]): Entry[] {
  return [
    { path, command, options: command.options.filter(({ hidden }) => !hidden) },
    ...command.commands.flatMap((each) => entriesOf(each, [...path, each.name()])),
  ];
}

/** The program, and then each command before its own. */
export async function outlineOf(groups: readonly Group[]): Promise<Entry[]> {
  const program = new Command('xce');
  for (const [, load] of groups) (await load()).register(program);
  return entriesOf(program, ['xce']);
}
