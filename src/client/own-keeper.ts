// A client that runs in a job shares a machine with one of that job's keepers.
import { closeSync, openSync } from 'node:fs';
import { connect } from 'node:net';
import type { Job } from '../protocol/jobs.js';
import { stepSocketFolder, stepSocketIn, type AddressedCall } from '../protocol/step-socket.js';
import type { StepAnswer } from '../protocol/steps.js';

/** The worker on which this process runs as a part of that attempt, if it does. The keeper checks this guess. */
export function ownWorkerIn(job: Job, attempt: number): string | undefined {
  const { XCE_JOB_ID, XCE_ATTEMPT, XCE_NODE_RANK = 0 } = process.env;
  return XCE_JOB_ID === job.id && Number(XCE_ATTEMPT) === attempt ? job.workers[Number(XCE_NODE_RANK)] : undefined;
}

/** Undefined if the keeper has no such step yet, or cannot be reached. The call can then go through the leader. */
export async function callOwnKeeper(call: AddressedCall): Promise<StepAnswer | undefined> {
  let folder: number | undefined;
  try {
    if (!process.env.XCE_LOGIN) return undefined;
    folder = openSync(stepSocketFolder(process.env.XCE_LOGIN), 'r');
    let text = '';
    for await (const more of connect(stepSocketIn(folder)).setEncoding('utf8').end(JSON.stringify(call))) text += more;
    return JSON.parse(text) as StepAnswer;
  } catch {
    return undefined;
  } finally {
    if (folder !== undefined) closeSync(folder);
  }
}
