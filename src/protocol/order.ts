/** Orders ids, and names that differ in a number: `n2` before `n10`. A collator would be many times slower. */
export function byNumber(a: string, b: string): number {
  return a.length - b.length || (a < b ? -1 : Number(a > b));
}
