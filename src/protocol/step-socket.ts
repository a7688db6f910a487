// Where a job's processes find the socket through which their keeper passes the bytes of steps.
import type { StepCall } from './steps.js';

/** One worker's share of an attempt. */
export interface StepPlace {
  readonly id: string;
  readonly attempt: number;
  readonly worker: string;
}

export type AddressedCall = StepPlace & StepCall;

/** `loginPath` is the job's XCE_LOGIN. */
export function stepSocketFolder(loginPath: string): string {
  return `${loginPath}-steps`;
}

/** A socket's path can hold only about 100 bytes, so it goes through a descriptor of the folder. */
export function stepSocketIn(folder: number): string {
  return `/proc/self/fd/${folder}/socket`;
}
