import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import type { Controller } from '../actors/controller.js';
import { claimOfJobToken, deriveJobToken, type JobClaim } from '../protocol/credentials.js';
import { refuse, succeed, type Refusal, type Result } from '../protocol/result.js';
import { secretOwner } from '../protocol/roles.js';
import { liveAttempt } from '../state/job.js';
import type { State } from '../state/state.js';
import type { Caller } from './contract.js';

/** Takes the value of an Authorization header. */
export type Authenticate = (authorization: string | undefined) => Result<Caller>;

const secretHolder = succeed<Caller>({ owner: secretOwner, role: 'admin' });
const unknown = refuse('unauthenticated', "the token is not this cluster's, or has been revoked");
const attemptEnded = refuse('unauthenticated', "the token is a job's, and that attempt has ended");
const undecided = refuse('not_ready', 'this controller does not know the token, and is not in touch with a leader');

/** A controller that is fenced or behind may not know a good token, and must not send its holder away for good. */
function refuseUnlisted(controller: Controller | undefined): Refusal {
  if (!controller) return undecided;
  const { id, fenced } = controller.status();
  if (fenced !== null) return refuse('fenced', `${id} is fenced, and cannot check the token: ${fenced}`);
  return controller.consensus.isCurrent() ? unknown : undecided;
}

/** For a job that was let in earlier. A state that is missing or behind cannot tell that its attempt has ended. */
export function objectionToJob(controller: Controller, tokenId: string): Refusal | undefined {
  if (isTokenLive(controller.state, tokenId)) return undefined;
  return controller.consensus.isCurrent() ? attemptEnded : undecided;
}

export function createAuthenticator(secret: string, controller: () => Controller | undefined): Authenticate {
  const secretHash = hashToken(secret);
  return (authorization) => {
    const token = /^Bearer +(\S.*)$/i.exec(authorization ?? '')?.[1];
    if (token === undefined) return refuse('unauthenticated', 'send the header "Authorization: Bearer TOKEN"');
    if (matchesHash(token, secretHash)) return secretHolder;
    const claim = claimOfJobToken(token);
    if (claim) return authenticateJob(token, claim, secret, controller());
    const tokenId = idOfToken(token);
    if (tokenId === undefined) return unknown;
    const row = controller()?.state.tokens.get(tokenId);
    if (!row) return refuseUnlisted(controller());
    return matchesHash(token, row.hash) ? succeed({ owner: row.owner, role: row.role, tokenId }) : unknown;
  };
}

function authenticateJob(
  token: string,
  claim: JobClaim,
  secret: string,
  controller: Controller | undefined,
): Result<Caller> {
  const clusterId = controller?.status().clusterId;
  if (!controller || !clusterId) return undecided;
  if (!matchesHash(token, hashToken(deriveJobToken(secret, clusterId, claim)))) return unknown;
  const { state } = controller;
  if (state.appliedLsn < claim.lsn) return undecided;
  const tokenId = `job ${claim.id} ${claim.attempt}`;
  const owner = isTokenLive(state, tokenId) ? state.job(claim.id)?.row.owner : undefined;
  return owner === undefined ? attemptEnded : succeed({ owner, role: 'user', tokenId, isJob: true });
}

/** False once a token has been revoked, or once the attempt that a job's token belongs to has ended. */
export function isTokenLive(state: State, tokenId: string): boolean {
  const [, id, attempt] = tokenId.split(' ');
  if (id === undefined) return state.tokens.has(tokenId);
  const job = state.job(id);
  return job !== undefined && liveAttempt(job.progress)?.number === Number(attempt);
}

/**
 * A token is derived rather than drawn, so that a resent create, which apply answers with the first id, shows the
 * same token. The request's key goes in too: without it, a token would let its holder test guesses at the secret.
 */
export function deriveToken(secret: string, key: string, id: string): string {
  return `xce.${id}.${createHmac('sha256', secret).update(`${id} ${key}`).digest('base64url')}`;
}

function idOfToken(token: string): string | undefined {
  return /^xce\.([\da-f]{16})\.[\w-]{43}$/.exec(token)?.[1];
}

export function hashToken(token: string): string {
  return hash('sha256', token);
}

/** Hashes are all of one length, so comparing them shows nothing of what was hashed. */
function matchesHash(token: string, expected: string): boolean {
  return timingSafeEqual(Buffer.from(hashToken(token)), Buffer.from(expected));
}
