// Cheap generators, and ways to damage what they make.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { holds } from '../support/properties.js';
import { suite } from '../support/suite.js';

export function properties(name: string, all: Record<string, unknown>) {
  suite(name, (test) => {
    for (const [title, property] of Object.entries(all)) {
      test(title, () => holds(property as fc.IProperty<unknown>, 200, title));
    }
  });
}

export const count = fc.oneof(fc.nat(9), fc.maxSafeNat());
export const text = fc.string({ unit: fc.constantFrom(...'a1 \n\r\0"\\{é\u2028ÿ😀'), maxLength: 8 });
export const few = <T>(item: fc.Arbitrary<T>, minLength = 0) => fc.array(item, { minLength, maxLength: 3 });
export const record = <T>(shape: { [Key in keyof T]: fc.Arbitrary<T[Key]> }) =>
  fc.record<T>(shape, { noNullPrototype: true }) as fc.Arbitrary<T>;

export const entryBodies = few(
  record({
    term: fc.nat(),
    kind: fc.constantFrom('data', 'noop', 'membership'),
    payload: text.map((value) => JSON.stringify(value)),
  }),
);
export const numbered = <T>(bodies: T[], from: number) => bodies.map((body, index) => ({ ...body, lsn: from + index }));
export const witness = record({ lsn: count, counts: record({ jobs: count }), digest: text });
export const snapshotHeader = record({ lsn: count, term: count, membership: text, witness });

const splices = few(record({ at: fc.noBias(fc.nat()), drop: fc.constantFrom(0, 1, 1, 4, 1e9), insert: text }), 1);
const oddValues = ['null', '-1', '0', '1.5', '1e999', '4294967295', '9007199254740991', '[]', '{}', '"__proto__"'];
const swaps = few(record({ at: fc.noBias(fc.nat()), value: fc.constantFrom(...oddValues) }), 1);

/** Either cuts and inserts anywhere, or swaps values for odd ones, which leaves JSON well formed. */
export const textDamage = fc.oneof(splices, swaps);

export function damageText(original: string, damage: typeof textDamage extends fc.Arbitrary<infer T> ? T : never) {
  let result = original;
  for (const edit of damage) {
    if ('value' in edit) {
      const values = [...result.matchAll(/(?<=":)(?:"(?:[^"\\]|\\.)*"|[\w.-]+)/g)];
      const found = values[edit.at % values.length];
      if (found) result = result.slice(0, found.index) + edit.value + result.slice(found.index + found[0].length);
    } else {
      const at = edit.at % (result.length + 1);
      result = result.slice(0, at) + edit.insert + result.slice(at + edit.drop);
    }
  }
  return result;
}

export const byteDamage = record({
  at: fc.noBias(fc.nat()),
  kind: fc.constantFrom('flip', 'cut', 'insert'),
  byte: fc.integer({ min: 1, max: 255 }),
});

/** Also returns the offset of the first byte that differs. */
export function damageBytes(original: Buffer, { at, kind, byte }: { at: number; kind: string; byte: number }) {
  const offset = at % original.length;
  const rest =
    kind === 'cut' ? [] : [Buffer.of(original[offset]! ^ byte), original.subarray(offset + +(kind === 'flip'))];
  return { bytes: Buffer.concat([original.subarray(0, offset), ...rest]), offset };
}

/** What `parse` returns, or undefined if it refuses with a `kind`. A slip, such as a TypeError, is no refusal. */
export function outcome<T>(parse: () => T, kind: abstract new (...values: never[]) => Error = Error) {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof kind) || error instanceof TypeError || error instanceof RangeError) throw error;
    assert.notEqual(error.message, '');
    return undefined;
  }
}
