import type { Channel } from '../ports/network.js';
import { clientLimits, encodeBatch } from '../protocol/client-messages.js';
import { limits } from '../protocol/limits.js';

export interface ChannelRules {
  readonly path: string;
  /** The largest message that the end which accepted the connection takes. */
  readonly toAcceptorBytes: number;
  readonly toDialerBytes: number;
  /** Unsent bytes past which the other end is given up on. */
  readonly sendBufferBytes: number;
  /** What the accepting end sends while a message is slow to arrive, if a pong will not do. */
  readonly acceptorKeepalive?: string;
  /** All messages of one task share a write, which holds the first back a little. */
  readonly gathers?: true;
}

const betweenDaemons = {
  toAcceptorBytes: limits.peerMessageBytes,
  toDialerBytes: limits.peerMessageBytes,
  sendBufferBytes: 4 * limits.peerMessageBytes,
};

export const channels: Readonly<Record<Channel, ChannelRules>> = {
  peer: { path: '/v1/peer', ...betweenDaemons },
  worker: { path: '/v1/worker', ...betweenDaemons, gathers: true },
  client: {
    path: '/v1/client',
    toAcceptorBytes: clientLimits.callFrameBytes,
    toDialerBytes: clientLimits.replyFrameBytes,
    sendBufferBytes: 2 * clientLimits.replyFrameBytes,
    // A client of release 1.0 takes only a message as a sign that its calls are not lost.
    acceptorKeepalive: encodeBatch('replies', []),
  },
};

export function channelAt(path: string | undefined): Channel | undefined {
  return (Object.keys(channels) as Channel[]).find((channel) => channels[channel].path === path);
}
