import { steadyLoad, type Load } from '../load/closed-loop.js';
import { atLeast, atMost, type Target } from '../report/result.js';
import { median, rounded } from '../report/statistics.js';
import { etcd, EtcdCluster } from '../systems/etcd.js';
import { nomad, NomadCluster } from '../systems/nomad.js';
import type { Peer } from '../systems/peer.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';

/** Each turn has a new cluster to itself, so that no system's background work falls into another's turn. */
type Turn = (trial: Trial, inFlight: number) => Promise<Load>;

interface Pairing {
  readonly peer: Peer;
  readonly ours: Turn;
  readonly theirs: Turn;
}

export const throughClients: Pairing = {
  peer: etcd,
  async ours(trial, inFlight) {
    await using cluster = await XceCluster.start(trial);
    return await steadyLoad(trial, cluster, await cluster.writer(), inFlight);
  },
  async theirs(trial, inFlight) {
    await using cluster = await EtcdCluster.start(trial);
    return await steadyLoad(trial, cluster, await cluster.leaderWriter(), inFlight);
  },
};

const overHttp: Pairing = {
  peer: nomad,
  async ours(trial, inFlight) {
    await using cluster = await XceCluster.start(trial);
    return await steadyLoad(trial, cluster, await cluster.httpWriter(), inFlight);
  },
  async theirs(trial, inFlight) {
    await using cluster = await NomadCluster.start(trial);
    return await steadyLoad(trial, cluster, await cluster.httpWriter(), inFlight);
  },
};

interface Contest extends Pairing {
  readonly name: string;
  readonly title: string;
  readonly inFlight: number;
  readonly figure: 'perSecond' | 'medianMs';
  readonly target: Target;
}

export function describeLoad({ perSecond, medianMs, p99Ms, cpuMicroseconds }: Load): string {
  const latency = `median ${rounded(medianMs)} ms, p99 ${rounded(p99Ms)} ms`;
  return `${rounded(perSecond)}/s, ${latency}, ${rounded(cpuMicroseconds)} µs of server CPU a write`;
}

function describeCost(name: string, loads: readonly Load[]): string {
  const middle = (figure: keyof Load): string => rounded(median(loads.map((load) => load[figure])));
  return `${name} ${middle('cpuMicroseconds')} µs of server CPU a write, p99 ${middle('p99Ms')} ms`;
}

function contest({ name, title, inFlight, figure, target, peer, ours, theirs }: Contest): Measure {
  return {
    name,
    async run(trial) {
      const skipped = trial.skips(peer);
      const us = { system: 'xce', turn: ours, loads: [] as Load[] };
      const them = { system: peer.name, turn: theirs, loads: [] as Load[] };
      const sides = skipped === undefined ? [us, them] : [us];
      for (const round of trial.rounds()) {
        for (const { system, turn, loads } of sides) {
          const load = await turn(trial, inFlight);
          loads.push(load);
          trial.progress(`round ${round}, ${system}: ${describeLoad(load)}`);
        }
      }
      return [
        {
          title,
          unit: figure === 'perSecond' ? '/s' : ' ms',
          samples: us.loads.map((load) => load[figure]),
          against: { label: peer.name, samples: them.loads.map((load) => load[figure]) },
          skipped,
          target,
          notes: sides.map(({ system, loads }) => describeCost(system, loads)),
        },
      ];
    },
  };
}

export const submitMeasures = [
  contest({
    ...throughClients,
    name: 'submit-512',
    title: 'Submits through the client, 512 in flight',
    inFlight: 512,
    figure: 'perSecond',
    target: atLeast(3),
  }),
  contest({
    ...throughClients,
    name: 'submit-64',
    title: 'Submits through the client, 64 in flight',
    inFlight: 64,
    figure: 'perSecond',
    target: atLeast(2.5),
  }),
  contest({
    ...throughClients,
    name: 'latency',
    title: 'Median latency, 1 in flight',
    inFlight: 1,
    figure: 'medianMs',
    target: atMost(1),
  }),
  contest({
    ...overHttp,
    name: 'http',
    title: 'Submits over HTTP, 64 in flight',
    inFlight: 64,
    figure: 'perSecond',
    target: atLeast(5),
  }),
];
