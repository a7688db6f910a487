// What has been released must keep working. Add to these lists; never take from them.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import ts from 'typescript';
import { allGroups } from '../../src/cli/groups.js';
import { createClient } from '../../src/client/client.js';
import * as library from '../../src/client/index.js';
import { operations } from '../../src/protocol/operations.js';
import { builtExecutable, projectRoot } from '../support/built.js';
import { suite } from '../support/suite.js';

const words = (text: string) => text.split(/\s+/).filter(Boolean).sort();

const types = `CallOptions Client ClusterEvent ConnectOptions InputOf Job JobEvent JobSpec JobState JobUpdate LogOptions
  MemberStatus OperationName Outcome OutputOf Queue QueueSettings Role Status Token WaitOptions Watch WatchOptions Worker
  XceErrorCode AttachedJob Pool RankExit SignalName SignalTarget Step StepOptions`;

const methods = `call status submit getJob listJobs listTasks cancel hold release retry update usage wait logs watch
  listQueues createQueue updateQueue openQueue closeQueue pauseQueue resumeQueue deleteQueue listWorkers drainWorker
  resumeWorker removeWorker addMember removeMember transferLeadership createToken listTokens revokeToken close
  upgradeCluster signal requeue run allocate listPools setPool deletePool getWorker`;

const routes = {
  status: 'GET /status',
  telemetry: 'GET /telemetry',
  inspect: 'GET /inspect',
  submit: 'POST /jobs',
  getJob: 'GET /jobs/:id',
  listJobs: 'GET /jobs',
  listTasks: 'GET /jobs/:id/tasks',
  mapTasks: 'GET /jobs/:id/task-map',
  awaitJob: 'GET /jobs/:id/wait',
  readOutput: 'GET /jobs/:id/output',
  cancel: 'POST /jobs/:id/cancel',
  hold: 'POST /jobs/:id/hold',
  release: 'POST /jobs/:id/release',
  retry: 'POST /jobs/:id/retry',
  update: 'POST /jobs/:id/update',
  usage: 'GET /usage',
  listQueues: 'GET /queues',
  createQueue: 'POST /queues',
  updateQueue: 'POST /queues/:name/update',
  openQueue: 'POST /queues/:name/open',
  closeQueue: 'POST /queues/:name/close',
  pauseQueue: 'POST /queues/:name/pause',
  resumeQueue: 'POST /queues/:name/resume',
  deleteQueue: 'POST /queues/:name/delete',
  listWorkers: 'GET /workers',
  drainWorker: 'POST /workers/:name/drain',
  resumeWorker: 'POST /workers/:name/resume',
  removeWorker: 'POST /workers/:name/remove',
  addMember: 'POST /members',
  removeMember: 'POST /members/:name/remove',
  transferLeadership: 'POST /leader',
  upgradeCluster: 'POST /upgrade',
  readBackup: 'GET /backup',
  createToken: 'POST /tokens',
  listTokens: 'GET /tokens',
  revokeToken: 'POST /tokens/:id/revoke',
  listJobFields: 'GET /job-fields',
  signal: 'POST /jobs/:id/signal',
  requeue: 'POST /jobs/:id/requeue',
  finish: 'POST /jobs/:id/finish',
  startStep: 'POST /jobs/:id/steps',
  callStep: 'POST /jobs/:id/steps/call',
  listPools: 'GET /pools',
  setPool: 'POST /pools/:name/set',
  deletePool: 'POST /pools/:name/delete',
  getWorker: 'GET /workers/:name',
  whoAmI: 'GET /whoami',
  listEvents: 'GET /events',
};

const programFlags = '--version -h --help';
const access = '--controllers --token-file --tls-ca';
const client = `${access} --retry-for --json`;
const [read, write] = [`${client} --stale`, `${client} --key`];

const job = `--cwd --env --no-inherit-env --no-inherit-limits --output --error --truncate --mail --mail-on -q --quiet --name
  --queue --priority --begin --label --cpus --memory --gpus --resource --exclusive --nodes --ranks-per-node --require --on
  --not-on --time-limit --grace --signal --after-ok --after-fail --after-any --after-start --singleton`;
const filters = '--state --worker --queue --owner --name --since';
const changes = '--priority --time-limit --max-running --cpus --memory --gpus --begin';
const policy = `--priority --max-running --require --dedicated --no-dedicated --owners --default-time-limit --max-time-limit
  --max-priority --min-gpus --max-cpus-per-owner --max-gpus-per-owner --preempts`;

const commands = {
  submit: `${write} ${job} --retries --hold --wait -f --follow --array --each-line --max-running --requeue-on --no-requeue`,
  run: `${access} --retry-for ${job} --job --pty --tag-output --unbuffered --stop-on-failure`,
  jobs: `${read} ${filters} --limit --after --newest --all`,
  tasks: `${read} --state --worker --limit --after`,
  show: read,
  wait: client,
  logs: `${client} -f --follow --attempt -q --quiet -n --tail --stderr`,
  login: client,
  completion: '',
  logout: '',
  cancel: `${write} ${filters}`,
  hold: `${write} ${filters}`,
  release: `${write} ${filters}`,
  retry: `${write} ${filters} ${changes}`,
  update: `${write} ${changes} --queue --name`,
  signal: `${write} --to`,
  requeue: `${write} --hold`,
  usage: `${read} --since --until --owner --queue`,
  'queues list': read,
  'queues create': `${write} ${policy}`,
  'queues update': `${write} ${policy}`,
  'queues open': write,
  'queues close': write,
  'queues pause': write,
  'queues resume': write,
  'queues delete': write,
  'pools list': read,
  'pools set': write,
  'pools delete': write,
  'workers show': read,
  'workers list': read,
  'workers drain': `${write} --wait --reason`,
  'workers resume': write,
  'workers remove': write,
  status: `${client} --node`,
  inspect: `${client} --node --port --inspector-url`,
  events: `${read} --from -f --follow`,
  'cluster add': `${write} --no-wait`,
  'cluster remove': write,
  'cluster transfer': client,
  'cluster upgrade': client,
  'cluster backup': client,
  'cluster restore': '--data --id --yes --json',
  'cluster recover': '--data --yes --json',
  'wal dump': '--data --json',
  'wal verify': '--data --json',
  'wal repair': '--data --json --id --yes',
  'token create': `${write} --owner --role`,
  'token list': read,
  'token revoke': write,
  'token secret': '--json',
  slurm: '',
  dev: '--size --cpus --data --port',
  controller: `--data --id --listen --advertise --peers --join --token-file --tls-cert --tls-key --tls-ca --insecure
    --vcpus --commit-timeout --worker-grace --snapshot-every --max-jobs --max-state --retention --hooks --mail-command`,
  worker: `${access} --data --name --cpus --memory --gpus --resource --keep-output --label`,
};

/** A hidden flag passes between our own processes, and is no promise. */
function flagsOf(command: Command, path = command.name()): [string, string[]][] {
  if (command.commands.length > 0) return command.commands.flatMap((each) => flagsOf(each, `${path} ${each.name()}`));
  const flags = command.options.filter(({ hidden }) => !hidden).flatMap(({ short = '', long = '' }) => [short, long]);
  return [[path, words(flags.join(' '))]];
}

suite('what has been released', (test) => {
  test("the package's exports", () => {
    const text = readFileSync(`${projectRoot}src/client/index.ts`, 'utf8');
    const names = ts.createSourceFile('index.ts', text, ts.ScriptTarget.Latest).statements.flatMap((statement) => {
      const clause = ts.isExportDeclaration(statement) ? statement.exportClause : undefined;
      assert.ok(clause && ts.isNamedExports(clause), 'the index must list its exports by name');
      return clause.elements.map(({ name }) => name.text);
    });
    assert.deepEqual(Object.keys(library).sort(), ['XceError', 'connect']);
    assert.deepEqual(names.sort(), words(`connect XceError ${types}`));
  });

  test("the client's methods", () => {
    assert.deepEqual(Object.keys(createClient(assert.fail as never, assert.fail)).sort(), words(methods));
  });

  test('the operations and their routes', () => {
    assert.deepEqual(Object.fromEntries(Object.entries(operations).map(([name, { route }]) => [name, route])), routes);
  });

  test("the program's own flags, which no command inherits", () => {
    const printed = (flag: string) => execFileSync(process.execPath, [builtExecutable(), flag], { encoding: 'utf8' });
    assert.deepEqual(
      words(
        printed('--help')
          .match(/(?<= )--?\w+/g)!
          .join(' '),
      ),
      words(programFlags),
    );
    assert.equal(printed('--version'), `${JSON.parse(readFileSync(`${projectRoot}package.json`, 'utf8')).version}\n`);
    const { status, stdout } = spawnSync(process.execPath, [builtExecutable(), 'submit', 'make', '--version']);
    assert.deepEqual([status, `${stdout}`], [2, '']);
  });

  test('the commands and their flags', async () => {
    const found = [];
    for (const [names, load] of allGroups) {
      const program = new Command();
      (await load()).register(program);
      assert.deepEqual(program.commands.map((command) => command.name()).sort(), names.toSorted());
      found.push(...program.commands.flatMap((command) => flagsOf(command)));
    }
    const expected = Object.entries(commands).map(([path, flags]) => [path, words(flags)]);
    assert.deepEqual(Object.fromEntries(found), Object.fromEntries(expected));
  });
});
