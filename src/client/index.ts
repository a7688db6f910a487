export type { Client } from './client.js';
export { connect, type ConnectOptions } from './connect.js';
export { XceError, type XceErrorCode } from './error.js';
export type { LogOptions, WaitOptions, Watch, WatchOptions } from './following.js';
export type { CallOptions } from './invoke.js';

export type { Outcome } from '../protocol/errors.js';
export type { ClusterEvent, JobEvent } from '../protocol/events.js';
export type { JobState } from '../protocol/job-states.js';
export type { Job, JobSpec, JobUpdate } from '../protocol/jobs.js';
export type { InputOf, OperationName, OutputOf } from '../protocol/operations.js';
export type { Pool, Queue, QueueSettings } from '../protocol/queues.js';
export type { MemberStatus, Status } from '../protocol/status.js';
export type { Role } from '../protocol/roles.js';
export type { Token } from '../protocol/tokens.js';
export type { Worker } from '../protocol/workers.js';
export type { SignalName, SignalTarget } from '../protocol/signals.js';
export type { AttachedJob } from './attached-job.js';
export type { RankExit, Step, StepOptions } from './step.js';
