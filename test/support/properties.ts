import fc from 'fast-check';

/** Seeded and quick. FUZZ_SECONDS=300 runs each property for that long, or a million inputs, from a fresh seed. */
export function holds<Values>(property: fc.IProperty<Values>, numRuns = 200, title = 'a property') {
  const seconds = Number(process.env.FUZZ_SECONDS ?? 0);
  const details = fc.check(
    property,
    seconds > 0 ? { numRuns: 1_000_000, interruptAfterTimeLimit: seconds * 1000 } : { seed: 7401, numRuns },
  );
  if (seconds > 0) console.log(`${details.numRuns} inputs, seed ${details.seed}: ${title}`);
  if (details.failed) throw new Error(`${fc.defaultReportMessage(details)}\n${details.errorInstance}`);
}
