export type Cancel = () => void;

export interface Clock {
  /** Wall time in milliseconds since 1970. It can jump, so it stamps entries and never measures. */
  now(): number;
  /** Milliseconds from an arbitrary origin. */
  monotonic(): number;
  /** Input that arrived before the timer was due is delivered first, even after a stall. */
  after(delayMs: number, task: () => void): Cancel;
  /** Runs `task` once the input that is ready now has been handled. Tasks run in the order given. */
  defer(task: () => void): void;
}
