/** Work that yields after each small part of it, so that whoever runs it can let other things go in between. */
export type Sliced<Value> = Generator<void, Value, void>;

/** For work that is known to be small, or that holds nobody up. */
export function allAtOnce<Value>(work: Sliced<Value>): Value {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}
