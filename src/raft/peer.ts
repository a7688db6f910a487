import { agreeVersion, describeVersionGap } from '../protocol/version.js';
import type { Hello, Message } from './messages.js';

/** Another controller, at the far end of one connection. A new connection is a new peer. */
export interface Peer {
  readonly hello: Hello;
  send(message: Message): void;
  hangUp(reason: string): void;
}

export function knownLevelOf({ level = 1 }: Hello): number {
  return level;
}

/** Why two controllers must not talk, if they must not. Both ends come to the same answer. */
export function objectionTo(theirs: Hello, ours: Hello): string | undefined {
  const them = `${theirs.name} at ${theirs.address}`;
  if (agreeVersion(theirs.versions) === undefined) return describeVersionGap(them, theirs.versions);
  if (theirs.cluster && ours.cluster && theirs.cluster.id !== ours.cluster.id) {
    return `${them} belongs to cluster ${theirs.cluster.id}, and ${ours.name} to cluster ${ours.cluster.id}`;
  }
  if (ours.to !== null && ours.to !== theirs.name) return `${ours.name} dialled ${ours.to} and reached ${them}`;
  if (theirs.to !== null && theirs.to !== ours.name) return `${them} dialled ${theirs.to} and reached ${ours.name}`;
  if (theirs.name === ours.name) return `${them} has the same name as the controller at ${ours.address}`;
  return undefined;
}
