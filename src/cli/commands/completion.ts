// The scripts hold every name themselves, so that a Tab starts no process.
import { Argument, type Command, type Option } from 'commander';
import { type Entry, outlineOf } from '../outline.js';
import type { Group } from '../program.js';
import { print } from '../terminal/output.js';

const flagsOf = ({ short, long }: Option): string[] => [short ?? [], long ?? []].flat();

function wordsAfter({ command }: Entry): string[] {
  return [...command.commands.map((each) => each.name()), ...(command.registeredArguments[0]?.argChoices ?? [])];
}

/** Where it offers nothing, the shell falls back on the names of files. */
function bash(entries: readonly Entry[]): string[] {
  const cases = entries
    .toReversed()
    .flatMap((entry) => [
      `    '${entry.path.join(' ')} '*)`,
      `      flags='${[...entry.options.flatMap(flagsOf), '--help'].join(' ')}'`,
      `      [[ $line == '${entry.path.join(' ')} ' ]] && words='${wordsAfter(entry).join(' ')}'`,
      ...entry.options.flatMap(({ long, argChoices }) =>
        argChoices ? `      [[ $line == *' ${long} ' ]] && words='${argChoices.join(' ')}'` : [],
      ),
      '      ;;',
    ]);
  return [
    '_xce() {',
    '  local line=xce word="${COMP_WORDS[COMP_CWORD]}" flags= words= index',
    '  for ((index = 1; index < COMP_CWORD; index++)); do line+=" ${COMP_WORDS[index]}"; done',
    `  line+=' '`,
    '  case $line in',
    `    *' -- '*) ;;`,
    ...cases,
    '  esac',
    '  [[ $word == -* ]] && words=$flags',
    '  COMPREPLY=($(compgen -W "$words" -- "$word"))',
    '}',
    'complete -o default -F _xce xce',
  ];
}

function zsh(entries: readonly Entry[]): string[] {
  return ['autoload -U +X bashcompinit && bashcompinit', ...bash(entries)];
}

function fish(entries: readonly Entry[]): string[] {
  const quoted = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
  const lines = entries.flatMap((entry) => {
    const path = entry.path.slice(1).join(' ');
    const [directlyAfter, within] = ['', '*'].map((rest) => `complete -c xce -n "__xce_after '${path} ${rest}'"`);
    const summaryOf = (word: string): string =>
      entry.command.commands.find((each) => each.name() === word)?.description() ?? '';
    return [
      ...wordsAfter(entry).map((word) => `${directlyAfter} -f -a ${word} -d ${quoted(summaryOf(word))}`),
      ...entry.options.map(({ short, long = '', required, argChoices, description }) => {
        const value = argChoices ? ` -x -a '${argChoices.join(' ')}'` : required ? ' -r' : '';
        return `${within} -l ${long.slice(2)}${short ? ` -s ${short.slice(1)}` : ''}${value} -d ${quoted(description)}`;
      }),
    ];
  });
  return [
    'function __xce_after',
    '  set -l words (commandline -opc)',
    '  string match -q -- $argv[1] "$words[2..] "',
    'end',
    ...lines,
  ];
}

const shells = { bash, zsh, fish };

export function completing(groups: readonly Group[]): { register(program: Command): void } {
  return {
    register(program) {
      program
        .command('completion')
        .description('Print a script with which a shell completes commands and flags')
        .addArgument(new Argument('<shell>').choices(Object.keys(shells)))
        .action(async (shell: keyof typeof shells) => print(shells[shell](await outlineOf(groups))));
    },
  };
}
