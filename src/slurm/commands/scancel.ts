import type { Client, SignalTarget } from '../../client/index.js';
import { messageOf } from '../../protocol/errors.js';
import { parseSignal } from '../../protocol/signals.js';
import { hasCode, requireOwnCluster, type Session, type SlurmCommand } from '../command.js';
import { among, getJobs, listFields, only, parseJobIds, unfold } from '../report/job-rows.js';
import * as view from '../report/job-view.js';
import type { FullJob } from '../report/job-view.js';
import { expandHosts } from '../syntax/lists.js';
import { withVariables, type Options } from '../syntax/options.js';

const table = {
  honoured: {
    account: 'A=',
    batch: 'b',
    clusters: 'M=',
    full: 'f',
    me: '',
    name: 'n=',
    nodelist: 'w=',
    partition: 'p=',
    qos: 'q=',
    quiet: 'Q',
    signal: 's=',
    state: 't=',
    user: 'u=',
    verbose: 'v',
    wckey: '=',
  },
  hints: { ctld: '', hurry: 'H' },
  refused: {
    interactive: ['i', 'look with squeue first'],
    reservation: ['R=', 'there are no reservations'],
    sibling: ['=', 'there is one cluster'],
  },
  aliases: { jobname: 'name' },
  variables: {
    SCANCEL_ACCOUNT: 'account',
    SCANCEL_BATCH: 'batch',
    SCANCEL_FULL: 'full',
    SCANCEL_NAME: 'name',
    SCANCEL_PARTITION: 'partition',
    SCANCEL_QOS: 'qos',
    SCANCEL_STATE: 'state',
    SCANCEL_USER: 'user',
    SCANCEL_VERBOSE: 'verbose',
    SCANCEL_WCKEY: 'wckey',
    SLURM_CLUSTERS: 'clusters',
  },
  refusedVariables: { SCANCEL_INTERACTIVE: 'interactive' },
} as const;

type Given = Options<keyof typeof table.honoured>;

const filterOptions = ['account', 'me', 'name', 'nodelist', 'partition', 'qos', 'state', 'user', 'wckey'] as const;

/** The unfinished jobs that the filters pick. They pick another's only for an administrator, or by `--user`. */
async function filtered(options: Given, ids: readonly string[], session: Session): Promise<string[]> {
  const [client, caller] = [await session.client(), await session.caller()];
  const [users, names, partitions] = [options.list('user'), options.list('name'), options.list('partition')];
  const own = options.has('me') || !caller.isAdmin ? [caller.owner] : undefined;
  const owners = users ? await session.ownersOf(users) : own;
  const wanted = view.parseStates(options.list('state') ?? ['PENDING', 'RUNNING']);
  const hosts = options.read('nodelist', expandHosts);
  const states = ['pending', 'starting', 'running'] as const;
  const query = { states: [...states], owner: only(owners), name: only(names), queue: only(partitions) };
  const found: FullJob[] =
    ids.length > 0 ? await getJobs(client, ids) : await listFields(client, view.allFields, query);
  const jobs = found
    .filter(among(owners, (job) => job.owner))
    .filter(among(names, (job) => job.name))
    .filter(among(partitions, (job) => job.queue))
    .filter(
      among(
        options.list('account'),
        (job) => job.labels.account ?? (job.owner === caller.owner ? caller.name : job.owner),
      ),
    )
    .filter(among(options.list('qos'), view.qosOf))
    .filter(among(options.list('wckey'), (job) => job.labels.wckey ?? ''));
  // These two tell an array's tasks apart. Otherwise one call ends all of it.
  const rows = options.lastOf('state', 'nodelist') ? await unfold(session, jobs, { states, isCompact: false }) : jobs;
  return rows
    .filter((row) => wanted.includes(view.stateOf(row)))
    .filter(among(hosts, view.hostsOf))
    .map(({ id }) => id);
}

/** Of the jobs in `scripts`, which were named as `ID.batch`, a signal reaches only the script. */
function actionOf(
  options: Given,
  scripts: readonly string[],
): { isCancel: boolean; act(client: Client, id: string): Promise<unknown> } {
  const signal = options.read('signal', parseSignal);
  const reach = options.lastOf('batch', 'full');
  if (signal === undefined || (signal === 'SIGKILL' && !reach))
    return { isCancel: true, act: (client, id) => client.cancel(id) };
  const to: SignalTarget = reach === 'full' ? 'job' : reach === 'batch' ? 'command' : 'ranks';
  return {
    isCancel: false,
    act: (client, id) => client.signal(id, signal, { to: scripts.includes(id) ? 'command' : to }),
  };
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: '[JOB[_TASK]...]',
  options: table,
  async run(given, session) {
    const options = withVariables(given, table);
    requireOwnCluster(options.list('clusters'));
    const step = options.operands.find((word) => /^\d[\d_]*\.(?!batch$)\w+$/.test(word));
    if (step) throw new Error(`${step} is a step, which xce cannot cancel by its id: end its srun`);
    const idsOf = (words: readonly string[]): string[] =>
      parseJobIds(words.map((word) => word.replace(/\.batch$/, '')));
    const [named, scripts] = [
      idsOf(options.operands),
      idsOf(options.operands.filter((word) => word.endsWith('.batch'))),
    ];
    const hasFilter = filterOptions.some((name) => options.has(name));
    // An empty variable in a script must not widen `scancel -u "$WHO"` to everyone.
    const empty = filterOptions.find((name) => name !== 'me' && options.has(name) && !options.list(name));
    if (empty || (named.length === 0 && !hasFilter)) throw new Error('No job identification provided');
    const { isCancel, act } = actionOf(options, scripts);
    const client = await session.client();

    async function isActedOn(id: string): Promise<boolean> {
      if (options.has('verbose')) session.say(`${isCancel ? 'Terminating' : 'Signalling'} job ${id}`);
      try {
        await act(client, id);
        return true;
      } catch (error) {
        const isGone = hasCode(error, 'not_found', 'conflict');
        if (isGone && (isCancel || hasFilter || options.has('quiet'))) return true;
        const cause = isGone ? 'Invalid job id specified' : hasCode(error, 'forbidden') && 'Access/permission denied';
        session.say(
          `error: Kill job error on job id ${id}: ${cause ? `${cause} (${messageOf(error)})` : messageOf(error)}`,
        );
        return false;
      }
    }
    // The latest first, so that no job starts in the room of one that goes before it.
    const ids = (hasFilter ? await filtered(options, named, session) : named).reverse();
    return (await Promise.all(ids.map(isActedOn))).every(Boolean) ? 0 : 1;
  },
};
