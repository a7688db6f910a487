// What a lab's operator sets up, and what its users then ask for. All of it needs level 2.
import type { JobSpec } from '../../src/protocol/jobs.js';
import type { SimClient } from './client.js';
import type { SimRandom } from './random.js';

export const policy = { seats: 2, urgent: { priority: 1, preempts: ['default'], maxCpusPerOwner: 4 } };

export class LabPolicy {
  private stage: 'absent' | 'asked' | 'set' = 'absent';

  /** Tries again at the next call if the cluster refuses, as it does at level 1. */
  setUp(client: SimClient) {
    if (this.stage !== 'absent') return;
    this.stage = 'asked';
    client.call('setPool', { name: 'seats', count: policy.seats }).onReply = ({ ok }) => {
      if (!ok) this.stage = 'absent';
      else client.call('createQueue', { name: 'urgent', ...policy.urgent }).onReply = () => (this.stage = 'set');
    };
  }

  wishes(random: SimRandom, workers: number, exitCode: number): Partial<JobSpec> {
    if (this.stage !== 'set') return {};
    const isUrgent = random.chance(0.25);
    return {
      ...(isUrgent && { queue: 'urgent' }),
      ...(random.chance(0.3) && workers > 1 && { nodes: 2 }),
      ...(random.chance(0.1) && !isUrgent && { exclusive: true }),
      ...(random.chance(0.3) && { resources: { seats: random.pick([1, 2]) } }),
      // Only a lost worker sends it back, or it would fail a hundred times.
      ...(random.chance(0.2) && { requeueOn: ['worker-lost', exitCode + 1] }),
    };
  }
}
