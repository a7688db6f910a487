import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { encodeBatch, type WireReply } from '../../src/protocol/client-messages.js';
import type { ErrorCode, Failure } from '../../src/protocol/errors.js';
import { limits } from '../../src/protocol/limits.js';
import { nth } from '../systems/cluster.js';

export type Verdict = ErrorCode | 'accepted';

export interface WorstRequest {
  readonly title: string;
  readonly verdict: Verdict;
  /** The JSON of a submit. */
  text(): string;
}

const [maxTries, retryMs] = [5, 2000];
const [short, long] = [limits.requestBytes - 200, limits.linesRequestBytes - 200];

/** As many as fit in `bytes`, if all are as long as the first. */
function fill(bytes: number, item: (index: number) => string): string {
  return Array.from({ length: Math.floor(bytes / (Buffer.byteLength(item(0)) + 1)) }, (_, index) => item(index)).join();
}

const field = (value: string) => (index: number) => `"k${index.toString(36).padStart(4, '0')}":${value}`;
const nested = (bytes: number): string => '['.repeat(bytes / 2) + ']'.repeat(bytes / 2);
const job = (fields: string): string => `{"script":"true","hold":true,${fields}}`;
const lines = (items: string): string => job(`"array":{"lines":[${items}]}`);

export const millionLines = (): string => lines(fill(16 * limits.tasks, (index) => `"${String(index).padStart(13)}"`));

const rows: [string, Verdict, () => string][] = [
  ['a million lines', 'accepted', millionLines],
  ['16 MiB of lines that are not Latin', 'accepted', () => lines(fill(long, () => '"строка 😀"'))],
  ['one line of 16 MiB of escapes', 'accepted', () => lines(`"${'\\ud800\\n'.repeat(long / 8)}"`)],
  ['a command of 350,000 words', 'accepted', () => `{"hold":true,"command":["true",${fill(short, () => '""')}]}`],
  ['95,000 variables', 'accepted', () => job(`"env":{${fill(short, field('""'))}}`)],
  ['a million numbers as lines', 'invalid', () => lines(fill(2 * limits.tasks, () => '1'))],
  ['five million empty objects as lines', 'invalid', () => lines(fill(long, () => '{}'))],
  ['16 MiB of brackets as lines', 'invalid', () => lines(nested(long))],
  ['one number of 16 MiB as a line', 'invalid', () => lines('1'.repeat(long))],
  ['a million keys beside the lines', 'invalid', () => job(`"array":{"lines":["a"],${fill(long, field('1234567'))}}`)],
  ['a command of 500,000 numbers', 'invalid', () => `{"command":[${fill(short, () => '1')}]}`],
  ['100,000 variables that are numbers', 'invalid', () => job(`"env":{${fill(short, field('1'))}}`)],
  ['100,000 resources', 'invalid', () => job(`"resources":{${fill(short, field('1'))}}`)],
  ['260,000 bad dependencies', 'invalid', () => job(`"afterOk":[${fill(short, () => '"x"')}]`)],
  ['100,000 unknown keys', 'invalid', () => job(fill(short, field('1')))],
  ['1 MiB of brackets', 'invalid', () => job(`"name":${nested(short)}`)],
  ['a million variables', 'too_large', () => job(`"env":{${fill(long, field('"abcde"'))}}`)],
  ['one key of 16 MiB', 'too_large', () => job(`"${'k'.repeat(long)}":1`)],
];

/** The submits that cost a controller most, valid and not. */
export const worstRequests: readonly WorstRequest[] = rows.map(([title, verdict, text]) => ({ title, verdict, text }));

export interface Door {
  readonly address: string;
  readonly token: string;
}

export async function submitOverHttp({ address, token }: Door, body: string | Buffer, key?: string): Promise<Verdict> {
  const headers = { authorization: `Bearer ${token}`, ...(key !== undefined && { 'idempotency-key': key }) };
  const response = await fetch(`http://${address}/v1/jobs`, { method: 'POST', headers, body });
  return ((await response.json()) as { error?: Failure }).error?.code ?? 'accepted';
}

/** All in one frame, and without the library, which would refuse some of them itself. */
export async function submitOverSocket(
  { address, token }: Door,
  inputs: readonly string[],
  key?: string,
): Promise<Verdict[]> {
  const socket = new WebSocket(`ws://${address}/v1/client`, { headers: { authorization: `Bearer ${token}` } });
  try {
    await once(socket, 'open');
    socket.send(JSON.stringify({ type: 'hello', versions: { min: 1, max: 1 } }));
    await once(socket, 'message');
    const keyField = key === undefined ? '' : `"key":${JSON.stringify(key)},`;
    const calls = inputs.map((input, id) => `{"id":${id},"operation":"submit",${keyField}"input":${input}}`);
    socket.send(encodeBatch('calls', calls));
    return await new Promise((resolve, reject) => {
      const verdicts: Verdict[] = [];
      let left = inputs.length;
      socket.on('close', (_code, reason) => reject(new Error(`the connection was closed: ${String(reason)}`)));
      socket.on('message', (data: Buffer) => {
        const { replies } = JSON.parse(data.toString()) as { replies: WireReply[] };
        for (const { id, error } of replies) verdicts[id] = error?.code ?? 'accepted';
        if ((left -= replies.length) === 0) resolve(verdicts);
      });
    });
  } finally {
    socket.terminate();
  }
}

/** On a busy machine 16 MiB can outlast the commit timeout. Like any client, this then asks again under its key. */
export async function untilKnown(submit: () => Promise<Verdict>): Promise<Verdict> {
  for (let tries = 1; ; tries++) {
    const verdict = await submit();
    if (verdict !== 'commit_timeout' || tries === maxTries) return verdict;
    await sleep(retryMs);
  }
}

/** Two jobs, if it is valid. */
export async function submitBothWays(door: Door, text: string): Promise<Verdict[]> {
  const key = randomUUID();
  return [
    await untilKnown(() => submitOverHttp(door, text, `${key}-http`)),
    await untilKnown(async () => nth(await submitOverSocket(door, [text], `${key}-socket`), 0)),
  ];
}

/** Thousands of calls of junk, which together fill a frame. */
export function crowdedFrame(): string[] {
  return new Array<string>(8000).fill(job(`"name":[${fill(1950, () => '{}')}]`));
}
