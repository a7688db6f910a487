import type { Controller } from '../../actors/contract.js';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import { secretOwner } from '../../protocol/tokens.js';
import type { Caller } from '../contract.js';
import { hashToken, idOfToken, matchesHash } from '../tokens.js';

/** Takes the value of an Authorization header. */
export type Authenticate = (authorization: string | undefined) => Result<Caller>;

const secretHolder = succeed<Caller>({ owner: secretOwner, role: 'admin' });
const unknown = refuse('unauthenticated', "the token is not this cluster's, or has been revoked");
const undecided = refuse('not_ready', 'this controller does not know the token, and is not in touch with a leader');

export function createAuthenticator(secret: string, controller: () => Controller | undefined): Authenticate {
  const secretHash = hashToken(secret);
  return (authorization) => {
    const token = /^Bearer +(\S.*)$/i.exec(authorization ?? '')?.[1];
    if (token === undefined) return refuse('unauthenticated', 'send the header "Authorization: Bearer TOKEN"');
    if (matchesHash(token, secretHash)) return secretHolder;
    const tokenId = idOfToken(token);
    if (tokenId === undefined) return unknown;
    const row = controller()?.state.tokens.get(tokenId);
    // A controller that is behind may not have heard of a token yet, and must not send its holder away for good.
    if (!row) return controller()?.isCurrent() ? unknown : undecided;
    return matchesHash(token, row.hash) ? succeed({ owner: row.owner, role: row.role, tokenId }) : unknown;
  };
}
