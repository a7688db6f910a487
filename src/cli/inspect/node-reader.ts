import { connect, type Client, type ConnectOptions } from '../../client/index.js';
import type { InspectionPage } from '../../protocol/inspection.js';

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
