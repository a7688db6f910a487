/** Which controller to dial next. */
export class LeaderSearch {
  private lastLeader: string[] = [];
  private current: string | undefined;
  private turn = -1;
  private hint: string | undefined;
  private isFollowingHint = false;

  constructor(private readonly controllers: () => readonly string[]) {}

  private get addresses(): string[] {
    return [...new Set([...this.controllers(), ...this.lastLeader])];
  }

  next(): string {
    this.isFollowingHint = this.hint !== undefined;
    this.current = this.hint ?? this.nextInTurn();
    this.hint = undefined;
    return this.current;
  }

  /** False if a hint led here too: two controllers can name each other for a while, and must not make us spin. */
  follow(leader: string | null): boolean {
    if (leader === null || this.isFollowingHint) return false;
    this.hint = leader;
    return true;
  }

  /** The last leader stays on the route even if it was not listed, since it may outlive those that were. */
  arrived(leader: string): void {
    this.lastLeader = [leader];
    this.turn = this.addresses.indexOf(leader);
    this.isFollowingHint = false;
  }

  private nextInTurn(): string {
    const step = this.addresses[(this.turn + 1) % this.addresses.length] === this.current ? 2 : 1;
    this.turn = (this.turn + step) % this.addresses.length;
    const address = this.addresses[this.turn];
    if (address === undefined) throw new Error('a worker needs the address of at least one controller');
    return address;
  }
}
