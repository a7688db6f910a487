const mebibyte = 1024 * 1024;

/** Past one of these a request is refused by name. Whatever is within them can be replicated and read back. */
export const limits = {
  requestBytes: mebibyte,
  /** One message between controllers, or from a leader to a worker. */
  peerMessageBytes: 64 * mebibyte,
  keyLength: 256,
  nameLength: 256,
  retries: 100,
  pageSize: 1000,
  /** How long a controller holds a call that waits for something to happen. */
  longPollMs: 10_000,
  outputChunkBytes: 256 * 1024,
  /** Connections to one controller that have not shown a token yet, and how long each has to do so. */
  strangers: 4096,
  strangerMs: 10_000,
  headerBytes: 16 * 1024,
  connectionsPerToken: 2048,
  /** HTTP requests sent on one connection ahead of their answers. */
  pipelinedRequests: 32,
  callsPerOwner: 32_768,
} as const;
