// The options that a script gives in its opening comments.
import { BadOption } from './options.js';

/** Quotes and backslashes work as in a shell, an unquoted `#` ends the line, and nothing is expanded. */
export function splitWords(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (let at = 0; at < line.length; at++) {
    const character = line.charAt(at);
    if (character === '\\') word = (word ?? '') + line.charAt(++at);
    else if (character === quote) quote = undefined;
    else if (quote) word += character;
    else if (character === '"' || character === "'") [quote, word] = [character, word ?? ''];
    else if (character === '#') break;
    else if (!' \t'.includes(character)) word = (word ?? '') + character;
    else if (word !== undefined) [words[words.length], word] = [word, undefined];
  }
  if (quote) throw new BadOption(`Unmatched ${quote} in the line ${line.trim()}`);
  return word === undefined ? words : [...words, word];
}

/** The words of each line that begins with `marker`, up to the script's first command. */
export function directivesOf(script: string, marker: string): string[][] {
  const lines = script.split('\n');
  const end = lines.findIndex((line) => !/^\s*(#|$)/.test(line));
  return lines
    .slice(0, end < 0 ? undefined : end)
    .filter((line) => line.startsWith(marker))
    .map((line) => splitWords(line.slice(marker.length)));
}

const pbsLetters = new Map([
  ['-A', 'account'],
  ['-e', 'error'],
  ['-J', 'array'],
  ['-M', 'mail-user'],
  ['-N', 'job-name'],
  ['-o', 'output'],
  ['-q', 'partition'],
  ['-t', 'array'],
]);

const pbsResources = new Map([
  ['mem', 'mem'],
  ['mpiprocs', 'ntasks-per-node'],
  ['ncpus', 'mincpus'],
  ['ngpus', 'gpus-per-node'],
  ['nodes', 'nodes'],
  ['ppn', 'ntasks-per-node'],
  ['select', 'nodes'],
  ['walltime', 'time'],
]);

/** Slurm obeys `#PBS` lines too. Gives the common ones as sbatch's options, and tells `warn` of the others. */
export function pbsOptionsOf(script: string, warn: (text: string) => void): string[] {
  function translate(name: string | undefined, value: string | undefined, original: string): string[] {
    if (name !== undefined && value !== undefined) return [`--${name}=${value}`];
    warn(`#PBS ${original} is ignored; say it with #SBATCH`);
    return [];
  }
  return directivesOf(script, '#PBS').flatMap((words) =>
    words.flatMap((word, index) => {
      const value = words[index + 1];
      if (word !== '-l') return word.startsWith('-') ? translate(pbsLetters.get(word), value, word) : [];
      return (value ?? '').split(/,|:(?=[a-z])/i).flatMap((resource) => {
        const [name = '', amount] = resource.split('=');
        return translate(pbsResources.get(name), amount, `-l ${resource}`);
      });
    }),
  );
}
