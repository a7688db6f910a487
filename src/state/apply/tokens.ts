import { refuse, type Refusal } from '../../protocol/result.js';
import type { Request } from '../entries.js';
import type { Change } from './change.js';

const maxTokens = 10_000;

export function createToken(
  change: Change,
  { holder, role, minted }: Request & { type: 'tokenCreate' },
): Refusal | string {
  const { tokens } = change.state;
  if (tokens.size >= maxTokens) return refuse('conflict', `a cluster has at most ${maxTokens} tokens; revoke some`);
  tokens.put({ id: minted.id, hash: minted.hash, owner: holder, role, at: change.at });
  change.announce('token.created', minted.id);
  return minted.id;
}

export function revokeToken(change: Change, id: string): Refusal | undefined {
  if (!change.state.tokens.has(id))
    return refuse('not_found', `there is no token ${id}; \`xce token list\` shows the ids`);
  change.state.tokens.delete(id);
  change.announce('token.revoked', id);
  return undefined;
}
