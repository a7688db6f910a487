import { hourMs } from '../../protocol/time.js';
import { allocationsOf } from '../allocations.js';
import { sizeOf } from '../demand.js';
import { gibibyte } from '../indexes/recent-use.js';
import { stepsDuring } from '../job.js';
import type { Attempt, JobRow, UsageRow } from '../rows.js';
import { usageKey } from '../state.js';
import type { Change } from './change.js';

/** Caps the time charged for one attempt. Only a clock jump could make an attempt seem longer. */
const longestAttemptMs = 366 * 24 * hourMs;

const unused: Omit<UsageRow, 'hour' | 'owner' | 'queue'> = { attempts: 0, cpuMs: 0, busyCpuMs: 0, gpuMs: 0 };

/** Charges an attempt that ends now to each hour in which it held its share. These rows outlive the job. */
export function charge(change: Change, row: JobRow, attempt: Attempt): void {
  const { state, at } = change;
  const { usage } = attempt;
  const assignedAt = attempt.assignedAt + stepsDuring(attempt, state.steppedMs);
  const charges = (change.charges ??= new Map<string, UsageRow>());
  const size = sizeOf(row, attempt.resize);
  let [cpus, gpus, memory] = [0, 0, 0];
  for (const allocation of allocationsOf(attempt)) {
    cpus += allocation.cpus ?? size.cpus;
    gpus += allocation.gpus.length;
    if (state.level >= 2) memory += (size.memoryBytes ?? 0) / gibibyte;
  }
  const from = Math.max(Math.min(assignedAt, at), at - longestAttemptMs);
  const lastHour = Math.floor(at / hourMs);
  for (let hour = Math.floor(from / hourMs); hour <= lastHour; hour++) {
    const heldMs = Math.min(at, (hour + 1) * hourMs) - Math.max(from, hour * hourMs);
    const [owner, queue] = [row.owner, size.queue];
    const key = usageKey({ hour, owner, queue });
    const sum = charges.get(key) ?? state.usage.get(key) ?? unused;
    const steppedHours = Math.round(state.steppedMs / hourMs);
    const memoryMs = (sum.memoryMs ?? 0) + Math.round(memory * heldMs);
    const charged: UsageRow = {
      hour,
      owner,
      queue,
      attempts: sum.attempts + (hour === lastHour ? 1 : 0),
      cpuMs: sum.cpuMs + cpus * heldMs,
      busyCpuMs: sum.busyCpuMs + (at > from ? Math.round((usage.cpuMs * heldMs) / (at - from)) : usage.cpuMs),
      gpuMs: sum.gpuMs + gpus * heldMs,
    };
    charges.set(key, Object.assign(charged, steppedHours !== 0 && { steppedHours }, memoryMs !== 0 && { memoryMs }));
  }
}
