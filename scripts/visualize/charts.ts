import { readdirSync, readFileSync } from 'node:fs';
import { StateMachine, type AnyStateMachine } from 'xstate';

const machines = new URL('../../src/machines/', import.meta.url);

export interface Chart {
  readonly machine: AnyStateMachine;
  /** Its source, from the root of the repository. */
  readonly path: string;
  /** The comment above its declaration. */
  readonly summary: string;
}

function commentAbove(name: string, source: string): string {
  const [, comment = ''] = new RegExp(`/\\*\\*((?:(?!\\*/)[^])*)\\*/\\nexport const ${name}\\b`).exec(source) ?? [];
  return comment.replace(/\n \*/g, '').trim();
}

/** Every chart that a file in src/machines exports, in the order of the files' names. */
export async function readCharts(): Promise<Chart[]> {
  const charts: Chart[] = [];
  for (const file of readdirSync(machines).sort()) {
    const url = new URL(file, machines);
    for (const [name, machine] of Object.entries(await import(url.href))) {
      if (!(machine instanceof StateMachine)) continue;
      charts.push({ machine, path: `src/machines/${file}`, summary: commentAbove(name, readFileSync(url, 'utf8')) });
    }
  }
  return charts;
}
