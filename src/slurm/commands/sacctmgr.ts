// An account is only a label here, and any is accepted. Tools check theirs against these lists before they submit.
import { clusterName, writeLines, type Session, type SlurmCommand } from '../command.js';
import { defaultQos } from '../labels.js';
import { ledgerColumns, ledgerLines, type LedgerField } from '../report/columns.js';
import { listFields } from '../report/job-rows.js';
import { nameAmong } from '../submit/updates.js';

const table = {
  honoured: { help: 'h', noheader: 'n', parsable: 'p', parsable2: 'P' },
  hints: { associations: 's', immediate: 'i', quiet: 'Q', readonly: 'r', verbose: 'v' },
  refused: {},
} as const;

/** How many of a user's latest jobs are searched for accounts. */
const searchedJobs = 1000;

interface Association {
  readonly user: string;
  readonly account: string;
  /** The leader's `HOST:PORT`. */
  readonly address: string;
}

/** xce sets no limit by account, so these are empty. */
const unlimited = `Partition Priority MaxJobs MaxSubmit MaxWall MaxTRES GrpJobs GrpTRES GrpSubmit GrpWall Flags Admin Descr Org
  GrpTRESMins GrpTRESRunMins MaxJobsPU MaxSubmitPU MaxTRESMins MaxTRESPerJob MaxTRESPerNode MaxTRESPerUser MaxTRESPU MinTRES
  MaxJobsPerUser MaxSubmitJobs MaxSubmitJobsPerUser MaxWallDurationPerJob AdminLevel Description Organization ParentName
  Preempt PreemptMode UsageFactor MaxNodes MaxCPUs MaxCPUMins MaxCPUsPerJob MaxCPUsPerUser MaxCPUsPU MaxNodesPerJob
  MaxNodesPerUser MaxNodesPU MaxJobsAccrue MaxJobsPA MaxJobsPerAccount MaxSubmitPA MaxSubmitJobsPerAccount MaxTRESPA
  MaxTRESPerAccount MaxTRESMinsPerJob MinCPUs MinTRESPerJob MinPrioThreshold GrpCPUs GrpCPUMins GrpCPURunMins GrpJobsAccrue
  GrpMemory GrpNodes GrpSubmitJobs GraceTime LimitFactor UsageThreshold PreemptExemptTime Classification Coordinators
  DefaultWCKey Features Federation ID LFT RGT ParentID QosRaw RPC TRES NodeCount NodeNames`;

const fields: readonly LedgerField<Association>[] = [
  ['Account', 10, ({ account }) => account],
  ['Cluster', 10, () => clusterName],
  ['ControlHost', 15, ({ address }) => address.replace(/:\d+$/, '')],
  ['ControlPort', 12, ({ address }) => /\d+$/.exec(address)?.[0] ?? ''],
  ['Def Acct', 10, ({ user }) => user, 'DefaultAccount'],
  ['Def QOS', 9, () => defaultQos, 'DefaultQOS'],
  ['Name', 10, () => defaultQos],
  ['QOS', 20, () => defaultQos],
  ['Share', 9, () => 1, 'Fairshare'],
  ['User', 10, ({ user }) => user],
  ...unlimited.split(/\s+/).map((title) => [title, 10, () => ''] as const),
];

const formats: Readonly<Record<string, string>> = {
  associations: 'Cluster,Account,User,Partition,QOS',
  accounts: 'Account',
  users: 'User,DefaultAccount,Account',
  clusters: 'Cluster',
  qos: 'Name,Priority,MaxWall',
};

/** The user's own name, the site's accounts from XCE_SLURM_ACCOUNTS, and those of the user's latest jobs. */
async function accountsOf(user: string, session: Session): Promise<string[]> {
  const [owner] = await session.ownersOf([user]);
  const jobs = await listFields(await session.client(), ['labels'], { owner, order: 'newest', limit: searchedJobs });
  const ofSite = process.env.XCE_SLURM_ACCOUNTS?.split(',') ?? [];
  return [...new Set([user, ...ofSite, ...jobs.map(({ labels }) => labels.account ?? '')])].filter(Boolean);
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: `show ${Object.keys(formats).join('|')} [NAME] [user=NAME] [account=NAME] [format=FIELD,...]`,
  options: table,
  async run(options, session) {
    const [verb = '', typed = '', ...words] = options.operands;
    const entity = nameAmong(Object.keys(formats), typed);
    if (!nameAmong(['show', 'list'], verb) || !entity) throw new Error(`xce's sacctmgr can only ${command.usage}`);
    const bare = words.filter((word) => !word.includes('=') && !/^(where|with\w+|tree)$/i.test(word));
    function listOf(key: string): string[] | undefined {
      const keys = key === entity ? [key, 'names'] : [key];
      const values = words.filter((word) => word.includes('=') && nameAmong(keys, word.split('=')[0] ?? ''));
      const items = [...values.map((word) => word.split('=')[1] ?? ''), ...(key === entity ? bare : [])];
      return items.length > 0 ? items.join().split(',').filter(Boolean) : undefined;
    }
    const columns = ledgerColumns(fields, listOf('format') ?? formats[entity]?.split(',') ?? []);
    const { leader, members } = await (await session.client()).status();
    const address = members.find(({ id }) => id === leader)?.address ?? '';
    const rows = new Map<string, Association>();
    for (const user of listOf('users') ?? [(await session.caller()).name])
      for (const account of listOf('accounts') ?? (await accountsOf(user, session)))
        rows.set(JSON.stringify(columns.map(([, , value]) => value({ user, account, address }))), {
          user,
          account,
          address,
        });
    const parsable = options.lastOf('parsable', 'parsable2');
    const style = {
      hasHeader: !options.has('noheader'),
      delimiter: parsable && '|',
      endsWithDelimiter: parsable === 'parsable',
    };
    writeLines(ledgerLines(columns, [...rows.values()], style));
    return 0;
  },
};
