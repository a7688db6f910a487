// What lets a program act on the cluster without flags: a login file, and the token of a running attempt.
import { createHmac } from 'node:crypto';

/** The file that `xce login` saves, and that a worker gives each job as XCE_LOGIN. */
export interface Login {
  readonly controllers: readonly string[];
  readonly token: string;
  /** PEM text. */
  readonly ca?: string;
}

export const loginVersion = 1;

export function encodeLogin(login: Login): string {
  return `${JSON.stringify({ version: loginVersion, ...login })}\n`;
}

export interface JobClaim {
  readonly id: string;
  readonly attempt: number;
  /** A controller that has applied this entry knows of the attempt. */
  readonly lsn: number;
}

/** It is stored nowhere: any member can derive it again, and the state says whether its attempt is under way. */
export function deriveJobToken(secret: string, clusterId: string, { id, attempt, lsn }: JobClaim): string {
  const claim = `${id}.${attempt}.${lsn}`;
  return `xce-job.${claim}.${createHmac('sha256', secret).update(`job ${clusterId} ${claim}`).digest('base64url')}`;
}

export function claimOfJobToken(token: string): JobClaim | undefined {
  const [, id, attempt, lsn] = /^xce-job\.([\d_]{1,31})\.(\d{1,15})\.(\d{1,15})\.[\w-]{43}$/.exec(token) ?? [];
  return id === undefined ? undefined : { id, attempt: Number(attempt), lsn: Number(lsn) };
}
