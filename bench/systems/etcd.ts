import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { connect, type ClientHttp2Session, type IncomingHttpHeaders } from 'node:http2';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import type { Trial } from '../trial.js';
import { until } from '../until.js';
import { distinctText, nth, payloadBytes, type Cluster, type Writer } from './cluster.js';
import { Daemon } from './daemon.js';
import { JsonHttp } from './json-http.js';
import type { Peer } from './peer.js';

export const etcd: Peer = {
  name: 'etcd',
  programs: ['etcd'],
  version: () => execFileSync('etcd', ['--version'], { encoding: 'utf8' }),
};

const members = [0, 1, 2];
const connectionsToLeader = 4;
const keyBytes = 12;

interface MemberStatus {
  readonly header: { readonly member_id: string };
  readonly leader: string;
}

/** A gRPC frame that holds a PutRequest: field 1 is the key, and field 2 the value. */
const putTemplate = Buffer.concat([
  Buffer.from([0, 0, 0, 0, 0, 0x0a, keyBytes]),
  Buffer.alloc(keyBytes),
  Buffer.from([0x12, 0x80 | (payloadBytes & 0x7f), payloadBytes >> 7]),
  Buffer.alloc(payloadBytes, 'x'),
]);
putTemplate.writeUInt32BE(putTemplate.length - 5, 1);
const keyOffset = 7;
const putHeaders = {
  ':method': 'POST',
  ':path': '/etcdserverpb.KV/Put',
  'content-type': 'application/grpc',
  te: 'trailers',
};

function put(session: ClientHttp2Session): Promise<void> {
  const frame = Buffer.from(putTemplate);
  frame.write(distinctText(keyBytes), keyOffset);
  return new Promise((resolve, reject) => {
    let status: IncomingHttpHeaders = {};
    session
      .request(putHeaders)
      // A refusal comes in the headers, with no trailers.
      .on('response', (headers) => (status = headers))
      .on('trailers', (trailers: IncomingHttpHeaders) => {
        status = trailers;
        if (status['grpc-status'] === '0') resolve();
      })
      .on('error', reject)
      .on('close', () => {
        if (status['grpc-status'] !== '0') reject(new Error(`etcd: ${String(status['grpc-message'] ?? 'no answer')}`));
      })
      .resume()
      .end(frame);
  });
}

/** Three members with default settings. */
export class EtcdCluster implements Cluster {
  readonly servers: readonly Daemon[];
  private readonly http = new JsonHttp();

  private constructor(
    private readonly folder: string,
    private readonly firstPort: number,
  ) {
    const peerUrl = (member: number): string => this.url(members.length + member);
    this.servers = members.map((member) => {
      const flags = [
        `--name=e${member}`,
        `--data-dir=${join(folder, `e${member}`)}`,
        `--listen-client-urls=${this.url(member)}`,
        `--advertise-client-urls=${this.url(member)}`,
        `--listen-peer-urls=${peerUrl(member)}`,
        `--initial-advertise-peer-urls=${peerUrl(member)}`,
        `--initial-cluster=${members.map((other) => `e${other}=${peerUrl(other)}`).join()}`,
      ];
      return new Daemon(['etcd', ...flags], join(folder, `e${member}.log`)).start();
    });
  }

  static async start(trial: Trial): Promise<EtcdCluster> {
    const cluster = new EtcdCluster(trial.newFolder('etcd'), await reservePorts());
    await cluster.leader();
    return cluster;
  }

  async leader(): Promise<Daemon> {
    return nth(this.servers, await this.leadingMember());
  }

  /** The quickest way to write: no put is forwarded. */
  async leaderWriter(): Promise<Writer> {
    return this.writerTo(Array<number>(connectionsToLeader).fill(await this.leadingMember()));
  }

  /** Takes the members in turn, as etcd's own client does, and so outlives any one of them. */
  writer(): Promise<Writer> {
    return Promise.resolve(this.writerTo(members));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.http.close();
    await Promise.all(this.servers.map((server) => server.end()));
    rmSync(this.folder, { recursive: true });
  }

  private writerTo(targets: readonly number[]): Writer {
    // A broken connection fails its puts, which is report enough.
    const sessions = targets.map((member) => connect(this.url(member)).on('error', () => {}));
    let turn = 0;
    return {
      write: () => {
        const open = sessions.filter((session) => !session.destroyed);
        return put(nth(open, turn++ % open.length));
      },
      [Symbol.asyncDispose]: () => Promise.resolve(sessions.forEach((session) => session.destroy())),
    };
  }

  private leadingMember(): Promise<number> {
    return until('etcd to agree on a leader', async () => {
      const views = await Promise.all(
        members.map((member) => this.http.post<MemberStatus>(this.firstPort + member, '/v3/maintenance/status', {})),
      );
      const leading = views.findIndex(({ header }) => views.every(({ leader }) => leader === header.member_id));
      return leading >= 0 && leading;
    });
  }

  private url(offset: number): string {
    return `http://127.0.0.1:${this.firstPort + offset}`;
  }
}
