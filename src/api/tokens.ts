import { createHmac, hash, timingSafeEqual } from 'node:crypto';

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
