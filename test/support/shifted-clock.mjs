// Preloaded into a daemon. Its wall clock is ahead by the milliseconds that the file CLOCK_SHIFT_FILE holds, which is
// read again at each SIGUSR2.
import { readFileSync } from 'node:fs';

const read = () => Number(readFileSync(process.env.CLOCK_SHIFT_FILE, 'utf8'));
const now = Date.now;
let shiftMs = read();
Date.now = () => now() + shiftMs;
process.on('SIGUSR2', () => (shiftMs = read()));
