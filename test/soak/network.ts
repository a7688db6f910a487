// What the soak needs of the network between its daemons.

/** `hold` keeps bytes back until the cut ends. `drop` breaks the connection that they were sent on. */
export type Cut = 'hold' | 'drop';

export type Direction = readonly [from: string, to: string];

export const controllers = ['c1', 'c2', 'c3'];
export const workers = ['w1', 'w2'];
export const daemons = [...controllers, ...workers];

export function bothWays(one: string, others: string[]) {
  return others.flatMap((other): Direction[] => [
    [one, other],
    [other, one],
  ]);
}

/** Clients are never cut off. */
export interface Network {
  open(): Promise<void>;
  /** Where the others reach a controller. */
  advertised(name: string): string;
  listening(name: string): string;
  cut(directions: Direction[], cut: Cut): void;
  /** What was held arrives late, or else may be lost along with its connection. */
  heal(losesHeld: boolean): void;
}
