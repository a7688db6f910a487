import type { Channel } from '../ports/network.js';
import { clientLimits } from '../protocol/client-messages.js';
import { limits } from '../protocol/limits.js';

export interface ChannelRules {
  readonly path: string;
  /** The largest message that the end which accepted the connection takes. */
  readonly toAcceptorBytes: number;
  readonly toDialerBytes: number;
  /** Unsent bytes past which the other end is given up on. */
  readonly sendBufferBytes: number;
}

const betweenDaemons = {
  toAcceptorBytes: limits.peerMessageBytes,
  toDialerBytes: limits.peerMessageBytes,
  sendBufferBytes: 4 * limits.peerMessageBytes,
};

export const channels: Readonly<Record<Channel, ChannelRules>> = {
  peer: { path: '/v1/peer', ...betweenDaemons },
  worker: { path: '/v1/worker', ...betweenDaemons },
  client: {
    path: '/v1/client',
    toAcceptorBytes: clientLimits.callFrameBytes,
    toDialerBytes: clientLimits.replyFrameBytes,
    sendBufferBytes: 2 * clientLimits.replyFrameBytes,
  },
};

export function channelAt(path: string | undefined): Channel | undefined {
  return (Object.keys(channels) as Channel[]).find((channel) => channels[channel].path === path);
}
