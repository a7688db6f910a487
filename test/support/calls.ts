/** How often `work` calls a method of the target, which stands for its cost. */
export function callsOf<Target extends object>(target: Target, method: keyof Target, work: () => unknown) {
  const original = target[method] as (...input: unknown[]) => unknown;
  let calls = 0;
  target[method] = function (this: unknown, ...input: unknown[]) {
    calls++;
    return original.apply(this, input);
  } as never;
  work();
  target[method] = original as never;
  return calls;
}
