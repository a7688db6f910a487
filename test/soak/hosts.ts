// A host for each daemon: a network namespace, a disk that can fill, and a clock that can be wrong.
//
//   eth0 ── veth ── bridge ── tap ── wirefilter (the delay) ── tap ── the bridge `lan`, where the clients are
//
// The whole soak runs in namespaces of its own, so none of this is seen outside, or outlives it.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { daemons, type Cut, type Direction, type Network } from './network.js';

/** Each way on each host's link, and so twice between two hosts. */
const linkDelayMs = 10;
const port = 7401;
/** Reserved for documentation, and so nobody's. */
const subnet = '192.0.2';
const diskBytes = 2 ** 31;
const ballastBytes = 4 * 2 ** 20;
const insideVariable = 'SOAK_HAS_NAMESPACES';
const tools = { ip: 'iproute2', nft: 'nftables', vde_switch: 'vde-switch', wirefilter: 'vde-wirefilter' };
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };

const ipOf = (name: string) => `${subnet}.${daemons.indexOf(name) + 1}`;

function run([program, ...args]: string[], input = '') {
  execFileSync(program!, args, { env, input, stdio: ['pipe', 'ignore', 'inherit'] });
}

/** Returns only in the copy of this process that is inside them. */
export async function restartInOwnNamespaces() {
  if (process.env[insideVariable]) return;
  const isInstalled = (tool: string) => env.PATH.split(':').some((folder) => existsSync(join(folder, tool)));
  const missing = Object.entries(tools).flatMap(([tool, debian]) => (isInstalled(tool) ? [] : debian));
  if (missing.length > 0) {
    console.error(`--hosts needs Debian's packages ${missing.join(', ')}`);
    process.exit(2);
  }
  const namespaces = ['--net', '--mount', '--pid', '--fork', '--mount-proc', '--kill-child'];
  // The shell is process 1, and reaps the keepers that killed workers leave.
  const command = ['sh', '-c', '"$@"; exit', 'sh', process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const child = spawn('unshare', [...namespaces, ...command], {
    env: { ...env, [insideVariable]: '1' },
    stdio: 'inherit',
  });
  for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill('SIGKILL'));
  // Ctrl-C reaches the copy too, which says where it keeps its logs.
  process.on('SIGINT', () => {});
  await once(child, 'exit');
  process.exit(child.exitCode ?? 1);
}

export class Hosts implements Network {
  /** The hosts that have rules now. */
  private readonly filtering = new Set<string>();
  private readonly mounted: string[] = [];

  constructor(private readonly folder: string) {}

  async open() {
    run(['mount', '-t', 'tmpfs', 'tmpfs', '/run']);
    this.ip(['link set lo up', 'link add lan up type bridge', `address add ${subnet}.100/24 dev lan`]);
    for (const name of daemons) {
      await this.connect(name);
      mkdirSync(this.diskOf(name));
      run(['mount', '-t', 'tmpfs', '-o', `size=${diskBytes}`, 'tmpfs', this.diskOf(name)]);
      this.mounted.push(this.diskOf(name));
      this.shiftClock(name, 0);
    }
  }

  advertised(name: string) {
    return `${ipOf(name)}:${port}`;
  }

  listening(name: string) {
    return this.advertised(name);
  }

  /** A command line that ends by becoming Node on that host. */
  nodeOn(name: string) {
    const shiftedClock = ['--import', `${projectRoot}test/support/shifted-clock.mjs`];
    return [...this.on(name), 'env', `CLOCK_SHIFT_FILE=${this.clockOf(name)}`, process.execPath, ...shiftedClock];
  }

  /** TCP sends again what was dropped in silence, so that is held. */
  cut(directions: Direction[], cut: Cut) {
    this.filter(directions, cut === 'hold' ? 'drop' : 'meta l4proto tcp reject with tcp reset');
  }

  losePackets(directions: Direction[], share: number) {
    this.filter(directions, `numgen random mod 1000 < ${Math.round(1000 * share)} drop`);
  }

  heal() {
    for (const name of this.filtering) this.nft(name, ['flush chain ip soak in']);
    this.filtering.clear();
  }

  /** It is made small first, so that little has to be written. */
  fillDisk(name: string) {
    const { blocks, bfree, bsize } = statfsSync(this.diskOf(name));
    this.resizeDisk(name, (blocks - bfree) * bsize + 4 * ballastBytes);
    try {
      for (;;) writeFileSync(join(this.diskOf(name), 'ballast'), Buffer.alloc(ballastBytes), { flag: 'a' });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
    }
  }

  freeDisk(name: string) {
    this.resizeDisk(name, diskBytes);
    rmSync(join(this.diskOf(name), 'ballast'));
  }

  /** A daemon that runs sees this at its next SIGUSR2. */
  shiftClock(name: string, byMs: number) {
    writeFileSync(this.clockOf(name), `${byMs}`);
  }

  unmountDisks({ keepsFiles }: { keepsFiles: boolean }) {
    for (const disk of this.mounted) {
      if (keepsFiles) run(['cp', '-a', disk, `${disk}.kept`]);
      run(['umount', '--lazy', disk]);
      if (keepsFiles) renameSync(`${disk}.kept`, disk);
    }
  }

  private async connect(name: string) {
    const [near, far, bridge, veth] = ['near', 'far', 'bridge', 'veth'].map((part) => `${name}-${part}`);
    this.ip([
      `netns add ${name}`,
      `link add ${bridge} up type bridge`,
      `link add ${veth} up master ${bridge} type veth peer name eth0 netns ${name}`,
      ...[near, far].map((tap) => `tuntap add ${tap} mode tap`),
      `link set ${near} up master ${bridge}`,
      `link set ${far} up master lan`,
    ]);
    this.ip(['link set lo up', `address add ${ipOf(name)}/24 dev eth0`, 'link set eth0 up'], this.on(name));
    this.nft(name, ['add table ip soak', 'add chain ip soak in { type filter hook input priority 0; }']);

    // Each reads commands from its stdin, and so lasts as long as we do.
    const start = (program: string, args: string[]) =>
      spawn(program, args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    const socket = `/run/${name}-hub`;
    start('vde_switch', ['--hub', '--tap', near!, '--sock', socket]);
    await eventually(`the hub of ${name}`, () => existsSync(`${socket}/ctl`));
    start('wirefilter', ['-v', `${socket}:tap://${far}`, '-d', `${linkDelayMs}+1`]);
  }

  /** Packets are dropped as they arrive, so their sender is told nothing. */
  private filter(directions: Direction[], verdict: string) {
    for (const name of new Set(directions.map(([, to]) => to))) {
      const senders = directions.filter(([, to]) => to === name).map(([from]) => ipOf(from));
      this.nft(name, [`add rule ip soak in ip saddr { ${senders.join()} } ${verdict}`]);
      this.filtering.add(name);
    }
  }

  private resizeDisk(name: string, bytes: number) {
    run(['mount', '-o', `remount,size=${bytes}`, this.diskOf(name)]);
  }

  private ip(commands: string[], wrapper: string[] = []) {
    run([...wrapper, 'ip', '-batch', '-'], `${commands.join('\n')}\n`);
  }

  private nft(name: string, commands: string[]) {
    run([...this.on(name), 'nft', commands.join('; ')]);
  }

  private on(name: string) {
    return ['nsenter', `--net=/run/netns/${name}`];
  }

  private diskOf(name: string) {
    return join(this.folder, name);
  }

  private clockOf(name: string) {
    return join(this.folder, `${name}.clock`);
  }
}
