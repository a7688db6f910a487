// xce controller --hooks examples/hooks.mjs …   Give every controller the same file: hooks run on whichever leads.
import { appendFile } from 'node:fs/promises';

const maxCpus = 16;

/** Refuses a job by throwing. The message goes to the submitter. */
export function beforeSubmit(spec, { owner }) {
  if (spec.cpus > maxCpus) throw new Error(`${owner} may ask for at most ${maxCpus} cpus a job`);
}

/** Only observes, and may miss events around a failover; the client's `watch()` misses none. */
export async function afterApply(event) {
  const file = process.env.FAILED_JOBS_FILE;
  if (file && event.type === 'job.failed') await appendFile(file, `${JSON.stringify(event)}\n`);
}
