import { setFlagsFromString } from 'node:v8';

/**
 * Each launch forks this process, at a cost that grows with its memory. The optimising compiler and a large young
 * generation take more memory than all else, and gain nothing in a program that spends its time in system calls.
 */
export function keepProcessSmall(): void {
  setFlagsFromString('--no-opt');
  setFlagsFromString('--semi-space-growth-factor=1');
}
