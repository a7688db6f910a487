// What a client and a controller say to each other: one JSON message a WebSocket frame. The client opens with `hello`
// and sends nothing more until `welcome`. Those two and `refused` keep their shape in every version.
import type { Failure } from './errors.js';
import { limits } from './limits.js';
import type { OperationKind } from './operations.js';
import type { VersionRange } from './version.js';

export const clientLimits = {
  /** The largest call, with room for the frame around it. */
  callFrameBytes: limits.linesRequestBytes + 1024,
  replyFrameBytes: 64 * 1024 * 1024,
  callsInFlight: 8192,
  callsPerFrame: 16_384,
} as const;

export interface WireCall {
  readonly id: number;
  readonly operation: string;
  readonly input?: unknown;
  readonly key?: string;
  readonly stale?: boolean;
}

export interface WireReply {
  readonly id: number;
  readonly output?: unknown;
  readonly error?: Failure;
}

/** Who leads, as one controller sees it. */
export interface LeaderView {
  readonly isLeading: boolean;
  /** The leader's address, when it is known and is another node. */
  readonly leader?: string;
  /** Why this controller is fenced, if it is. */
  readonly fenced?: string;
}

export type OperationKinds = Readonly<Record<string, OperationKind>>;

export type ClientMessage =
  | { readonly type: 'hello'; readonly versions: VersionRange }
  | { readonly type: 'ping' }
  | { readonly type: 'calls'; readonly calls: readonly WireCall[] };

export type ControllerMessage =
  | ({ readonly type: 'welcome'; readonly version: number; readonly kinds: OperationKinds } & LeaderView)
  | { readonly type: 'refused'; readonly error: Failure }
  | ({ readonly type: 'pong' } & LeaderView)
  | { readonly type: 'replies'; readonly replies: readonly WireReply[] };

/** The frame for calls or replies that are already JSON. */
export function encodeBatch(type: 'calls' | 'replies', items: readonly string[]): string {
  return `{"type":"${type}","${type}":[${items.join(',')}]}`;
}

type Fields = Record<string, unknown>;

function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

function isOptionalText(value: unknown): boolean {
  return value === undefined || typeof value === 'string';
}

export function isCall(call: unknown): boolean {
  return (
    isObject(call) &&
    Number.isSafeInteger(call.id) &&
    typeof call.operation === 'string' &&
    isOptionalText(call.key) &&
    (call.stale === undefined || typeof call.stale === 'boolean')
  );
}

function isFailure(error: unknown): boolean {
  return isObject(error) && typeof error.code === 'string' && typeof error.message === 'string';
}

function isReply(reply: unknown): boolean {
  return isObject(reply) && Number.isSafeInteger(reply.id) && (reply.error === undefined || isFailure(reply.error));
}

function isView({ isLeading, leader, fenced }: Fields): boolean {
  return typeof isLeading === 'boolean' && isOptionalText(leader) && isOptionalText(fenced);
}

type Checks<Message extends { type: string }> = Record<Message['type'], (fields: Fields) => boolean>;

// Checked by hand: this is the hot path, and the client must load without zod.
function guard<Message extends { type: string }>(checks: Checks<Message>): (message: unknown) => message is Message {
  const byType = new Map<unknown, (fields: Fields) => boolean>(Object.entries(checks));
  return (message): message is Message => isObject(message) && (byType.get(message.type)?.(message) ?? false);
}

function decoder<Message>(isMessage: (message: unknown) => message is Message): (text: string) => Message | undefined {
  return (text) => {
    let message: unknown;
    try {
      message = JSON.parse(text);
    } catch {
      return undefined;
    }
    return isMessage(message) ? message : undefined;
  };
}

export const isClientMessage = guard<ClientMessage>({
  hello: ({ versions }) => isObject(versions) && Number.isInteger(versions.min) && Number.isInteger(versions.max),
  ping: () => true,
  calls: ({ calls }) => Array.isArray(calls) && calls.length <= clientLimits.callsPerFrame && calls.every(isCall),
});

const isControllerMessage = guard<ControllerMessage>({
  welcome: (fields) => isView(fields) && Number.isInteger(fields.version) && isObject(fields.kinds),
  refused: ({ error }) => isFailure(error),
  pong: isView,
  replies: ({ replies }) => Array.isArray(replies) && replies.every(isReply),
});

export const decodeClientMessage = decoder(isClientMessage);
export const decodeControllerMessage = decoder(isControllerMessage);
