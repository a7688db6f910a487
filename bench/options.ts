import { resolve } from 'node:path';
import { Argument, Command, Option } from 'commander';
import { integer } from '../src/cli/input/values.js';
import { measures } from './measures/index.js';
import type { Options } from './plan.js';

export function parseOptions(): Options {
  const names = measures.map(({ name }) => name);
  // npm moves to the project's root, and notes where the user was.
  const fromUser = (path: string): string => resolve(process.env.INIT_CWD ?? '.', path);
  const command = new Command('npm run bench --')
    .description('Measure xce, and the peers that are on PATH beside it')
    .addArgument(new Argument('[measure...]', 'which to run; all by default').choices(names))
    .option('--rounds <n>', 'rounds of each measure (default: 3, and 10 for a failover)', integer(1))
    .option('--quick', 'small sizes, which only show that the measures work', false)
    .option('--no-peers', 'leave out etcd, Nomad and Slurm')
    .option('--profile <dir>', "write the controllers' CPU profiles there", fromUser)
    .addOption(
      new Option('--save', 'merge the results into docs/performance.json, and draw the chart')
        .default(false)
        .conflicts('profile'),
    )
    .parse();
  return { ...command.opts<Omit<Options, 'measures'>>(), measures: command.args.length > 0 ? command.args : names };
}
