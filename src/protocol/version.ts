export interface VersionRange {
  readonly min: number;
  readonly max: number;
}

/** The versions of the wire protocol that this build speaks, to peers, workers and clients alike. */
export const wireVersions: VersionRange = { min: 1, max: 1 };

/** The newest version that both sides speak, if any. */
export function agreeVersion(theirs: VersionRange): number | undefined {
  const version = Math.min(wireVersions.max, theirs.max);
  return version >= Math.max(wireVersions.min, theirs.min) ? version : undefined;
}

export function describeVersionGap(who: string, theirs: VersionRange): string {
  return `${who} speaks protocol versions ${theirs.min} to ${theirs.max} and this build ${wireVersions.min} to ${wireVersions.max}; upgrade the older one`;
}
