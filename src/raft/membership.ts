import { z } from 'zod';
import type { LogEntry } from '../protocol/log-entry.js';

export const memberSchema = z.object({
  name: z.string(),
  incarnation: z.string(),
  address: z.string(),
  voter: z.boolean(),
});

/** The cluster's id and founders, fixed by the first entry. `level` is its starting level, unless that was 1. */
export const foundingSchema = z.object({ id: z.string(), founders: z.array(memberSchema), level: z.int().optional() });

const membershipSchema = z.object({
  cluster: foundingSchema,
  members: z.array(memberSchema),
  /** The latest changes that an operator asked for, each with its idempotency key. */
  keys: z.array(z.string()),
});

export type Member = z.infer<typeof memberSchema>;
export type Founding = z.infer<typeof foundingSchema>;
export type Membership = z.infer<typeof membershipSchema>;

const maxRememberedKeys = 32;

/** Through the schema, so that equal memberships are equal text on every member. */
export function encodeMembership(membership: Membership): string {
  return JSON.stringify(membershipSchema.parse(membership));
}

export function decodeMembership(payload: string): Membership {
  return membershipSchema.parse(JSON.parse(payload));
}

/** The log's first entry. Its term is 0, which has no leader: every founder derives it from the same founding. */
export function firstEntry(cluster: Founding): LogEntry {
  const payload = encodeMembership({ cluster, members: cluster.founders, keys: [] });
  return { lsn: 1, term: 0, kind: 'membership', payload };
}

/** Adds `member`, in place of any member of that name. */
export function withMember(membership: Membership, member: Member): Membership {
  const members = [...withoutMember(membership, member.name).members, member];
  return { ...membership, members: members.sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

export function withoutMember(membership: Membership, name: string): Membership {
  return { ...membership, members: membership.members.filter((member) => member.name !== name) };
}

export function withKey(membership: Membership, key: string): Membership {
  return { ...membership, keys: [...membership.keys, key].slice(-maxRememberedKeys) };
}

/** Compares incarnations, not names: a node with a wiped disk keeps its name but has lost its votes and its log. */
export function isSameMember(one: Pick<Member, 'incarnation'>, other: Pick<Member, 'incarnation'>): boolean {
  return one.incarnation === other.incarnation;
}
