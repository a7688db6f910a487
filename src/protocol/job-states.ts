export const jobStates = ['pending', 'starting', 'running', 'done', 'failed', 'cancelled'] as const;

export type JobState = (typeof jobStates)[number];

export function hasEnded(state: JobState): boolean {
  return state === 'done' || state === 'failed' || state === 'cancelled';
}

export function byState<Value>(valueOf: (state: JobState) => Value): Record<JobState, Value> {
  return Object.fromEntries(jobStates.map((state) => [state, valueOf(state)])) as Record<JobState, Value>;
}
