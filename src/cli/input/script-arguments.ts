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

/**
 * Takes the script's arguments out of a command line of `xce submit`, and returns them. They are all that follows the
 * script, unless that is only options of xce, which release 1.0.0 took there. Then they are what follows a `--`.
 */
export function takeScriptArguments(command: Command, argv: string[]): string[] {
  const scriptAt = skipOptions(command, argv, 3);
  if (/^-./.test(argv[scriptAt] ?? '--')) return [];
  const optionsEnd = skipOptions(command, argv, scriptAt + 1);
  if (optionsEnd >= argv.length) return [];
  return argv[optionsEnd] === '--' ? argv.splice(optionsEnd).slice(1) : argv.splice(scriptAt + 1);
}
