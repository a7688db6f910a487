/** How many of `voterCount` configured voters make a majority, whether or not they can be reached. */
export function majorityOf(voterCount: number): number {
  return Math.floor(voterCount / 2) + 1;
}

/** Whether `holds` is true of a majority of the voters. */
export function isMajority<Voter>(voters: readonly Voter[], holds: (voter: Voter) => boolean): boolean {
  return voters.filter(holds).length >= majorityOf(voters.length);
}

/** The highest mark that a majority has reached, given one mark for each configured voter. */
export function reachedByMajority(marks: readonly number[]): number {
  return marks.toSorted((a, b) => b - a)[majorityOf(marks.length) - 1] ?? 0;
}
