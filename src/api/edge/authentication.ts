import { createHash, timingSafeEqual } from 'node:crypto';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import type { Caller } from '../contract.js';

/** Takes the value of an Authorization header. */
export type Authenticate = (authorization: string | undefined) => Result<Caller>;

const admin: Caller = { owner: 'admin' };

/** Digests are all of one length, so comparing them shows nothing of the secret's. */
function digest(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}

export function createAuthenticator(secret: string): Authenticate {
  const expected = digest(secret);
  return (authorization) => {
    const token = /^Bearer +(\S.*)$/i.exec(authorization ?? '')?.[1];
    if (token === undefined) return refuse('unauthenticated', 'send the header "Authorization: Bearer TOKEN"');
    if (!timingSafeEqual(digest(token), expected)) return refuse('unauthenticated', "the token is not this cluster's");
    return succeed(admin);
  };
}
