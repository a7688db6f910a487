// The fields that level 2 added to answers, as they are when nobody has set them.
import type { Job } from './jobs.js';
import type { QueuePolicy } from './queues.js';

export const noPolicy: QueuePolicy = {
  require: [],
  dedicated: false,
  owners: [],
  defaultTimeLimitMs: null,
  maxTimeLimitMs: null,
  maxPriority: null,
  minGpus: null,
  maxCpusPerOwner: null,
  maxGpusPerOwner: null,
  preempts: [],
};

export const plainJob = {
  args: [],
  error: null,
  stopping: null,
  cancelledBy: null,
  expectedStartAt: null,
  afterStart: [],
  singleton: false,
  nodes: 1,
  ranksPerNode: 1,
  attached: false,
  gpuType: null,
  exclusive: false,
  require: [],
  on: [],
  notOn: [],
  beginAt: null,
  graceMs: null,
  warning: null,
  requeueOn: [],
  noRequeue: false,
  truncate: false,
  mail: null,
  labels: {},
} satisfies Partial<Job>;
