import { Option, type Command } from 'commander';
import type { ControllerFlags } from '../daemon/controller-settings.js';
import type { WorkerFlags } from '../daemon/worker.js';
import type { DevFlags } from '../dev/dev.js';
import { withAccessOptions } from '../input/access.js';
import {
  address,
  cpuCount,
  gpuCount,
  integer,
  pathName,
  peers,
  portNumber,
  positiveDuration,
  positiveSize,
  resourceCounts,
  size,
} from '../input/values.js';

/** For a parent that must leave nothing behind even if it is killed: the daemon stops when its stdin closes. */
const tethered = (): Option => new Option('--tethered').hideHelp();

function gpuOffer(text: string): WorkerFlags['gpus'] {
  const colon = text.lastIndexOf(':');
  if (text === 'auto') return text;
  return { count: gpuCount(text.slice(colon + 1)), type: colon < 0 ? undefined : text.slice(0, colon) };
}

const workerLabels = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.split(',')];

export function register(program: Command): void {
  program
    .command('dev')
    .description('Run a whole cluster on this machine; with nothing set, clients talk to it')
    .option('--size <n>', 'how many controllers (default: 3)', integer(1, 9))
    .option('--cpus <n>', "the worker's CPUs (default: all)", cpuCount)
    .option('--data <dir>', 'where to keep data and logs (default: $XDG_STATE_HOME/xce/dev)', pathName)
    .option('--port <port>', "the first controller's port; the others follow it (default: 7401)", portNumber)
    .addOption(tethered())
    .action(async (flags: DevFlags) => (await import('../dev/dev.js')).runDev(flags));

  program
    .command('controller')
    .description('Run a controller')
    .requiredOption('--data <dir>', 'where to keep the log', pathName)
    .option('--id <name>', "this controller's name (default: c1)")
    .option('--listen <host:port>', 'where to listen (default: its entry in --peers, or 127.0.0.1:7401)', address)
    .option('--advertise <host:port>', 'where others reach it (default: its entry in --peers, or --listen)', address)
    .option('--peers <name=host:port,...>', 'the founders of the cluster, itself included', peers)
    .addOption(
      new Option('--join <host:port>', 'wait to be added to the cluster of this member')
        .argParser(address)
        .conflicts('peers'),
    )
    .option('--token-file <file>', 'a file that holds the cluster secret (default: XCE_TOKEN, or DIR/secret)')
    .option('--tls-cert <file>', 'serve TLS with this certificate, which must cover the advertised host')
    .option('--tls-key <file>', "the certificate's private key")
    .option('--tls-ca <file>', "the CA of the controllers' certificates (default: XCE_TLS_CA, or --tls-cert itself)")
    .option('--insecure', 'allow listening beyond loopback without TLS')
    .option('--vcpus <n>', 'admit 1,024 pending commits for each (default: all CPUs)', cpuCount)
    .option('--commit-timeout <duration>', 'how long to wait for a majority (default: 500ms)', positiveDuration)
    .option('--worker-grace <duration>', 'how long a worker may be silent (default: 30s)', positiveDuration)
    .option('--snapshot-every <entries>', 'entries between snapshots (default: by the size of the state)', integer(1))
    .option('--max-jobs <n>', 'hold at most this many records of jobs and tasks (default: 2000000)', integer(1))
    .option(
      '--max-state <size>',
      'refuse submits at this much state in memory (default: about a third of the heap)',
      positiveSize,
    )
    .option(
      '--retention <duration>',
      'how long to keep a finished job or a lost worker (default: 7d)',
      positiveDuration,
    )
    .option('--hooks <file.mjs>', 'a module that exports beforeSubmit or afterApply', pathName)
    .option('--mail-command <program>', 'sends the mail that jobs ask for, as PROGRAM -s SUBJECT ADDRESS', pathName)
    .addOption(tethered())
    .action(async (flags: ControllerFlags) => (await import('../daemon/controller.js')).runController(flags));

  withAccessOptions(program.command('worker'))
    .description('Run a worker')
    .requiredOption('--data <dir>', "where to keep jobs' records and output", pathName)
    .option('--name <name>', "this worker's name (default: the host name)")
    .option('--cpus <n>', 'CPUs to offer (default: all)', cpuCount)
    .option('--memory <size>', 'memory to offer, such as 64G (default: all)', positiveSize)
    .option('--gpus <n>', 'GPUs to offer, within CUDA_VISIBLE_DEVICES: N, TYPE:N or auto (default: 0)', gpuOffer)
    .option('--label <name>', 'something that jobs and queues can require, such as nvme; may be repeated', workerLabels)
    .option('--resource <name=count>', 'something else to offer, such as licence=2; may be repeated', resourceCounts)
    .option(
      '--keep-output <size>',
      "how much of ended jobs' output to keep; the oldest goes first (default: 10G)",
      size,
    )
    .addOption(tethered())
    .action(async (flags: WorkerFlags) => {
      // Before the worker's own modules, which bind to glibc as they load.
      (await import('../../wal/lock.js')).loadLocking('a worker');
      await (await import('../daemon/worker.js')).runWorker(flags);
    });
}
