import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import type { Controller } from '../actors/controller.js';
import { refuse, succeed, type Refusal, type Result } from '../protocol/result.js';
import { secretOwner } from '../protocol/tokens.js';
import type { Caller } from './contract.js';

/** Takes the value of an Authorization header. */
export type Authenticate = (authorization: string | undefined) => Result<Caller>;

const secretHolder = succeed<Caller>({ owner: secretOwner, role: 'admin' });
const unknown = refuse('unauthenticated', "the token is not this cluster's, or has been revoked");
const undecided = refuse('not_ready', 'this controller does not know the token, and is not in touch with a leader');

/** A controller that is fenced or behind may not know a good token, and must not send its holder away for good. */
function refuseUnlisted(controller: Controller | undefined): Refusal {
  if (!controller) return undecided;
  const { id, fenced } = controller.status();
  if (fenced !== null) return refuse('fenced', `${id} is fenced, and cannot check the token: ${fenced}`);
  return controller.consensus.isCurrent() ? unknown : undecided;
}

export function createAuthenticator(secret: string, controller: () => Controller | undefined): Authenticate {
  const secretHash = hashToken(secret);
  return (authorization) => {
    const token = /^Bearer +(\S.*)$/i.exec(authorization ?? '')?.[1];
    if (token === undefined) return refuse('unauthenticated', 'send the header "Authorization: Bearer TOKEN"');
    if (matchesHash(token, secretHash)) return secretHolder;
    const tokenId = idOfToken(token);
    if (tokenId === undefined) return unknown;
    const row = controller()?.state.tokens.get(tokenId);
    if (!row) return refuseUnlisted(controller());
    return matchesHash(token, row.hash) ? succeed({ owner: row.owner, role: row.role, tokenId }) : unknown;
  };
}

/**
 * A token is derived rather than drawn, so that a resent create, which apply answers with the first id, shows the
 * same token. The request's key goes in too: without it, a token would let its holder test guesses at the secret.
 */
export function deriveToken(secret: string, key: string, id: string): string {
  return `xce.${id}.${createHmac('sha256', secret).update(`${id} ${key}`).digest('base64url')}`;
}

export function idOfToken(token: string): string | undefined {
  return /^xce\.([\da-f]{16})\.[\w-]{43}$/.exec(token)?.[1];
}

export function hashToken(token: string): string {
  return hash('sha256', token);
}

/** Hashes are all of one length, so comparing them shows nothing of what was hashed. */
export function matchesHash(token: string, expected: string): boolean {
  return timingSafeEqual(Buffer.from(hashToken(token)), Buffer.from(expected));
}
