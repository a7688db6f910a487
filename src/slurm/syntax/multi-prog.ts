// The file of `srun --multi-prog`, whose lines each give some tasks a program: `0-3,7 worker --part=%o`.
import { quoted } from '../../cli/terminal/output.js';
import { splitWords } from './directives.js';
import { expandIndexes } from './lists.js';

/** `%t` is the task's number, and `%o` its place among those of its line. */
function caseOf(task: number, place: number, words: readonly string[]): string {
  const expanded = words.map((word) => word.replaceAll('%t', String(task)).replaceAll('%o', String(place)));
  return `${task}) exec ${expanded.map(quoted).join(' ')} "$@" ;;`;
}

/** One command for all `size` tasks, which each become their own program. More arguments may follow it. */
export function commandOfPrograms(text: string, size: number): string[] {
  const cases = new Map<number, string>();
  const all = Array.from({ length: size }, (_, task) => task);
  for (const line of text.replaceAll('\\\n', '').split('\n')) {
    const [range, ...words] = splitWords(line);
    if (range === undefined) continue;
    const tasks = range === '*' ? all.filter((task) => !cases.has(task)) : expandIndexes(range);
    if (!tasks || words.length === 0 || tasks.some((task) => task >= size || cases.has(task)))
      throw new Error(`Invalid line for ${size} tasks in the file of programs: ${line}`);
    tasks.forEach((task, place) => cases.set(task, caseOf(task, place, words)));
  }
  const idle = all.find((task) => !cases.has(task));
  if (idle !== undefined) throw new Error(`The file of programs has none for task ${idle}`);
  return ['/bin/sh', '-c', `case $SLURM_PROCID in\n${[...cases.values()].join('\n')}\nesac`, 'srun'];
}
