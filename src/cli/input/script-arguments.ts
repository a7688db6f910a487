import type { Command } from 'commander';

/** How many words an option of the command takes up, or 0 if `word` is none of its options. */
function lengthOfOption({ options }: Command, word: string): number {
  const [name = '', value] = word.split('=');
  const option = options.find(({ long }) => long === name);
  if (option) return option.required && value === undefined ? 2 : 1;
  const isShort = (letter: string): boolean => letter === 'h' || options.some(({ short }) => short === `-${letter}`);
  return word === '--help' || (/^-\w+$/.test(word) && [...word.slice(1)].every(isShort)) ? 1 : 0;
}

function skipOptions(command: Command, words: readonly string[], from: number): number {
  let at = from;
  for (let length; at < words.length && (length = lengthOfOption(command, words[at] ?? '')) > 0;) at += length;
  return at;
}

interface ScriptArguments {
  readonly words: string[];
  /** Says who got an option that could have been meant for the other. */
  readonly doubt?: string;
}

/**
 * Takes the script's arguments out of a command line of `xce submit`. They are all that follows the script, unless that
 * is only options of xce, which release 1.0.0 took there. Then they are what follows a `--`.
 */
export function takeScriptArguments(command: Command, argv: string[]): ScriptArguments {
  const scriptAt = skipOptions(command, argv, 3);
  if (/^-./.test(argv[scriptAt] ?? '--')) return { words: [] };
  const optionsEnd = skipOptions(command, argv, scriptAt + 1);
  if (argv[optionsEnd] === '--') return { words: argv.splice(optionsEnd).slice(1) };
  const [option] =
    argv
      .slice(scriptAt + 1)
      .find((word) => word.startsWith('--') && lengthOfOption(command, word) > 0)
      ?.split('=') ?? [];
  const isForXce = optionsEnd >= argv.length;
  const doubt = `${option} goes to ${isForXce ? 'xce' : 'the script'}. Put xce's options before the script, and -- before its own.`;
  return { words: isForXce ? [] : argv.splice(scriptAt + 1), doubt: option && doubt };
}
