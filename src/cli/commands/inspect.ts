import { once } from 'node:events';
import { InvalidArgumentError, type Command } from 'commander';
import { connect, type Client, type ConnectOptions } from '../../client/index.js';
import type { InspectionPage } from '../../protocol/inspection.js';
import { clientCommand, type ClientFlags } from '../client-command.js';
import { withCluster, type CommandContext } from '../context.js';
import { address, portNumber } from '../input/values.js';
import { note } from '../terminal/output.js';

interface Flags extends ClientFlags {
  readonly node?: string;
  readonly port?: number;
  readonly inspectorUrl?: URL;
}

const hostedInspector = 'https://stately.ai/inspect';
/** The page tries again by itself, and should say at once that the controller is down. */
const retryForMs = 1000;

function webAddress(text: string): URL {
  if (URL.canParse(text) && /^https?:$/.test(new URL(text).protocol)) return new URL(text);
  throw new InvalidArgumentError('Give an http or https URL.');
}

async function leaderAddress({ client }: CommandContext): Promise<string> {
  const { id, leader, members } = await client.status();
  const chosen = members.find((member) => member.id === (leader ?? id));
  if (!chosen) throw new Error('the cluster has not formed; name a controller with --node HOST:PORT');
  return chosen.address;
}

async function serve(context: CommandContext, flags: Flags): Promise<void> {
  const { port = 0, inspectorUrl: inspector = new URL(hostedInspector), retryFor = retryForMs } = flags;
  const node = flags.node ?? (await leaderAddress(context));
  const reader = new NodeReader({ ...context.access, controllers: [node], retryForMs: retryFor });
  try {
    const { node: name } = await reader.read(undefined);
    const { startRelay } = await import('../inspect/relay.js');
    const { page, server } = await startRelay({ port, inspector, read: (cursor) => reader.read(cursor) });
    context.show({ node: name, url: page.href }, () => [`To inspect ${name}, open ${page.href}`]);
    note(`The page shows the actors in ${inspector.href}. Ctrl-C detaches.`);
    await once(server, 'close');
  } finally {
    reader.close();
  }
}

export function register(program: Command): void {
  clientCommand(program, 'inspect', "Watch a running controller's actors in the Stately Inspector")
    .option('--node <host:port>', 'the controller to attach to (default: the leader)', address)
    .option('--port <port>', 'the loopback port of the page (default: a free one)', portNumber)
    .option('--inspector-url <url>', `the Inspector to show (default: ${hostedInspector})`, webAddress)
    .action((flags: Flags) =>
      withCluster(flags.node ? { retryFor: retryForMs, ...flags, controllers: [flags.node] } : flags, (context) =>
        serve(context, flags),
      ),
    );
}

/** Reads from one controller. A client that loses its controller turns to another, so after any trouble we redial. */
export class NodeReader {
  private client: Promise<Client> | undefined;
  private name: string | undefined;

  constructor(private readonly options: ConnectOptions) {}

  async read(cursor: string | undefined): Promise<InspectionPage> {
    const client = (this.client ??= connect(this.options));
    try {
      const page = await (await client).call('inspect', { cursor });
      this.name ??= page.node;
      if (page.node !== this.name) throw new Error(`${this.name} stopped answering`);
      return page;
    } catch (error) {
      if (this.client === client) this.close();
      throw error;
    }
  }

  close(): void {
    this.client?.then((client) => client.close()).catch(() => {});
    this.client = undefined;
  }
}
