import { failure } from '../protocol/errors.js';
import { createNetwork } from '../transport/network.js';
import { createClient, type Client } from './client.js';
import { discover } from './discovery.js';
import { Dispatcher } from './dispatcher.js';
import { XceError } from './error.js';
import { createInvoke } from './invoke.js';

const defaultRetryForMs = 30_000;
const relearnMembersMs = 10_000;

export interface ConnectOptions {
  /** Each `HOST:PORT`. By default XCE_CONTROLLERS, else a login (a job's own, or that of `xce login`), else the `xce dev` cluster. */
  readonly controllers?: readonly string[];
  /** By default XCE_TOKEN, else that of the login or of `xce dev`, if the controllers are its own. */
  readonly token?: string;
  /** PEM text of the CA that the controllers' certificates must come from; turns TLS on. By default the file XCE_TLS_CA. */
  readonly ca?: string;
  /** How long a call is resent after its first failure; 30 s by default. */
  readonly retryForMs?: number;
  /** Called with the cause on each round of retries. */
  onRetry?(error: XceError): void;
}

/** Resolves once one controller has accepted the token, with or without a leader, or all have said they are fenced. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { retryForMs = defaultRetryForMs, onRetry } = options;
  if (!(retryForMs >= 0)) throw new XceError(failure('invalid', 'retryForMs: must be zero or more'));
  const { controllers, token, ca } = discover(options);
  const dispatcher = new Dispatcher(controllers, createNetwork({ token, ca }), onRetry);
  const invoke = createInvoke(dispatcher, retryForMs);
  // Knowing every member, the client survives the loss of the controllers that it was given.
  const learnMembers = async (): Promise<void> => {
    for (const { address } of (await invoke('status', {})).members) dispatcher.router.learn(address);
  };
  try {
    await learnMembers();
  } catch (error) {
    dispatcher.close();
    throw error;
  }
  const relearning = setInterval(() => {
    // If this fails, the list in hand stays.
    if (dispatcher.router.routeFor('anywhere')) learnMembers().catch(() => {});
  }, relearnMembersMs).unref();
  return createClient(invoke, () => {
    clearInterval(relearning);
    dispatcher.close();
  });
}
