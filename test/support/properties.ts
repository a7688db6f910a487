import fc from 'fast-check';

/** Seeded and quick. FUZZ_SECONDS=300 runs each property for that long, or a million inputs, from a fresh seed. */
export function holds<Values>(property: fc.IProperty<Values>, numRuns = 200) {
  const seconds = Number(process.env.FUZZ_SECONDS ?? 0);
  fc.assert(
    property,
    seconds > 0 ? { numRuns: 1_000_000, interruptAfterTimeLimit: seconds * 1000 } : { seed: 7401, numRuns },
  );
}
