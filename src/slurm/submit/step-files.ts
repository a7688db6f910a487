// Where a step's input comes from, and where its output goes.
import { createReadStream, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { AttachOptions } from '../../cli/attached-step.js';
import type { Job } from '../../client/index.js';
import { chosenFile, expandPattern } from '../../protocol/job-context.js';
import { messageOf } from '../../protocol/errors.js';
import { filePattern, type FileOwner } from './variables.js';

export interface StepFiles {
  readonly output: string | undefined;
  readonly error: string | undefined;
  readonly truncate: boolean;
}

export const inputVariable = 'SLURM_STEP_INPUT';

/** A name with a field, such as `in%t`, is opened by each task. */
export function isInputPattern(choice: string | undefined): choice is string {
  return choice?.includes('%') ?? false;
}

export function readingOwnInput(command: readonly string[]): string[] {
  return ['/bin/sh', '-c', `exec "$@" <"$${inputVariable}"`, 'srun', ...command];
}

/** `all`, `none`, the number of a task, or a file. */
export function inputOf(choice: string | undefined): Pick<AttachOptions, 'input' | 'inputTo'> {
  if (choice === undefined || /^all$/i.test(choice)) return {};
  if (/^none$/i.test(choice) || isInputPattern(choice)) return { inputTo: [] };
  if (/^\d+$/.test(choice)) return { inputTo: [Number(choice)] };
  try {
    return { input: createReadStream('', { fd: openSync(choice, 'r') }) };
  } catch (cause) {
    throw new Error(`Could not open stdin file ${choice}: ${messageOf(cause)}`, { cause });
  }
}

/** Such files are opened by the workers. One that all tasks share is written by srun, so that lines stay whole. */
export function isWrittenByWorkers({ output, error }: StepFiles): boolean {
  return /%\d*[tnNsJ]/.test(`${output} ${error}`);
}

export function patternsOf({ output, error }: StepFiles, owner: FileOwner): { output?: string; error?: string } {
  const pattern = (text: string | undefined): string | undefined => text && filePattern(text, owner);
  return { output: pattern(output), error: error === output ? undefined : pattern(error) };
}

export function openShared(files: StepFiles, owner: FileOwner, job: Job, cwd: string): AttachOptions['descriptors'] {
  function open(pattern: string | undefined): number | undefined {
    if (!pattern || !chosenFile(pattern)) return undefined;
    const taskIndex = Number(job.id.split('_')[1] ?? 0);
    const path = resolve(cwd, expandPattern(pattern, { ...job, gpus: [], taskIndex }));
    mkdirSync(dirname(path), { recursive: true });
    if (files.truncate) writeFileSync(path, '');
    return openSync(path, 'a');
  }
  const { output, error } = patternsOf(files, owner);
  const stdout = open(output);
  return { stdout, stderr: error ? open(error) : stdout };
}
