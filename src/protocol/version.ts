export interface VersionRange {
  readonly min: number;
  readonly max: number;
}

/** The versions of the wire protocol that this build speaks, to peers, workers and clients alike. */
export const wireVersions: VersionRange = { min: 1, max: 2 };

/** The highest feature level that this build knows. A level says which entries, fields and tables a log may hold. */
export const newestLevel = 2;

/** The newest version that both sides speak, if any. */
export function agreeVersion(theirs: VersionRange): number | undefined {
  const version = Math.min(wireVersions.max, theirs.max);
  return version >= Math.max(wireVersions.min, theirs.min) ? version : undefined;
}

export function describeVersionGap(who: string, theirs: VersionRange): string {
  return `${who} speaks protocol versions ${theirs.min} to ${theirs.max} and this controller ${wireVersions.min} to ${wireVersions.max}; upgrade the older one`;
}

/** Something sound that only a later release can read. It must not be taken for damage. */
export class NewerFormat extends Error {}

/** Every stored format is refused in the same words. */
export function requireKnownFormat(file: string, found: unknown, known: number): void {
  if (typeof found === 'number' && found > known) {
    throw new NewerFormat(`${file} has format version ${found}, and this xce reads up to ${known}; upgrade xce`);
  }
}
