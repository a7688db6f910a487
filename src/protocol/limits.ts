const mebibyte = 1024 * 1024;

/** Past one of these a request is refused by name. Whatever is within them can be replicated and read back. */
export const limits = {
  requestBytes: mebibyte,
  /** A submit with array lines; the rest of it keeps to `requestBytes`. */
  linesRequestBytes: 16 * mebibyte,
  tasks: 1_000_000,
  dependencies: 10_000,
  workers: 10_000,
  /** One message between controllers, or from a leader to a worker. */
  peerMessageBytes: 64 * mebibyte,
  keyLength: 256,
  nameLength: 256,
  retries: 100,
  /** How often `requeueOn` sends one job or task back. */
  requeues: 100,
  /** Of a job, and ranks on each. */
  nodes: 1024,
  ranksPerNode: 1024,
  /** Steps of one attempt that run at once on a worker. */
  steps: 256,
  /** The longest that a job may take to stop. */
  graceMs: 3_600_000,
  /** How long a worker that has a leader keeps a step whose caller is silent. */
  callerSilenceMs: 20_000,
  /** The longest silence that a caller can announce, as it does when it is suspended. */
  callerAbsenceMs: 3_600_000,
  /** What one call carries of a step's input or output. */
  streamChunkBytes: 256 * 1024,
  pools: 64,
  /** Of a worker, or required by a job or a queue. */
  labels: 64,
  /** Of a job or a worker. */
  cpus: 65_536,
  gpus: 1024,
  /** Either side of zero. */
  priority: 1_000_000,
  pageSize: 1000,
  /** Of a list that has only some fields of each job. */
  fieldsPageSize: 20_000,
  /** How long a controller holds a call that waits for something to happen. */
  longPollMs: 10_000,
  outputChunkBytes: 256 * 1024,
  /** Of a worker's account of a failure. */
  workerMessageLength: 2000,
  /** Connections to one controller that have not shown a token yet, and how long each has to do so. */
  strangers: 4096,
  strangerMs: 10_000,
  headerBytes: 16 * 1024,
  connectionsPerToken: 2048,
  /** HTTP requests sent on one connection ahead of their answers. */
  pipelinedRequests: 32,
  callsPerOwner: 32_768,
  /** Bodies and frames over `headerBytes` that one controller holds, while they arrive or wait. */
  intakeBytes: 256 * mebibyte,
  intakeBytesPerOwner: 128 * mebibyte,
} as const;

export const sizeLimit = `a request may be at most ${limits.requestBytes} bytes, or ${limits.linesRequestBytes} with array lines`;

/** What is wrong with the size of a request of `bytes`, if anything. Cheap unless the request is large. */
export function describeExcess(input: unknown, bytes: number): string | undefined {
  if (bytes <= limits.requestBytes) return undefined;
  const { array, ...rest } = Object(input) as { array?: { lines?: unknown } };
  const isWithin =
    Array.isArray(array?.lines) &&
    bytes <= limits.linesRequestBytes &&
    new TextEncoder().encode(JSON.stringify(rest)).length <= limits.requestBytes;
  return isWithin ? undefined : sizeLimit;
}
