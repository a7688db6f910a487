import { setUmask } from '../system/libc.js';

const [free, taken] = [0, 1];

/**
 * A new process inherits its umask, and all threads share one. So a launch takes a turn to set it, which the main thread
 * ends once the process exists. Between turns the umask is 0, and files get the mode that they are made with.
 */
export class UmaskTurn {
  constructor(readonly cell: Int32Array = new Int32Array(new SharedArrayBuffer(4))) {}

  take(umask: number): void {
    while (Atomics.compareExchange(this.cell, 0, free, taken) !== free) Atomics.wait(this.cell, 0, taken);
    setUmask(umask);
  }

  end(): void {
    setUmask(0);
    Atomics.store(this.cell, 0, free);
    Atomics.notify(this.cell, 0, 1);
  }
}
