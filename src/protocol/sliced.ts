/** Work that yields after each small part of it, so that whoever runs it can let other things go in between. */
export type Sliced<Value> = Generator<void, Value, void>;

/** For work that is known to be small, or that holds nobody up. */
export function allAtOnce<Value>(work: Sliced<Value>): Value {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

/** Half of a surrogate pair would not survive as UTF-8, so a piece may be one character short. */
export function* piecesOf(text: string, length: number): Generator<string, void> {
  for (let start = 0, end; start < text.length; start = end) {
    end = start + length;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end--;
    yield text.slice(start, end);
  }
}
