import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import type { Trial } from '../trial.js';
import { until } from '../until.js';
import { distinctText, nth, payloadBytes, type Cluster, type Writer } from './cluster.js';
import { Daemon } from './daemon.js';
import { JsonHttp } from './json-http.js';
import type { Peer } from './peer.js';

export const nomad: Peer = {
  name: 'Nomad',
  programs: ['nomad'],
  needsIsolation: true,
  version: () => execFileSync('nomad', ['version'], { encoding: 'utf8' }),
};

const members = [0, 1, 2];

const parameterizedJob = {
  ID: 'bench',
  Type: 'batch',
  Datacenters: ['*'],
  ParameterizedJob: { Payload: 'required' },
  TaskGroups: [{ Name: 'group', Tasks: [{ Name: 'task', Driver: 'raw_exec', Config: { command: '/bin/true' } }] }],
};

/** Three servers and no client. The scheduler is paused, so a dispatch costs them only its replication. */
export class NomadCluster implements Cluster {
  readonly servers: readonly Daemon[];
  private readonly http = new JsonHttp();

  private constructor(
    private readonly folder: string,
    private readonly firstPort: number,
  ) {
    this.servers = members.map((member) => {
      const file = join(folder, `n${member}.hcl`);
      writeFileSync(file, this.configuration(member));
      return new Daemon(['nomad', 'agent', '-config', file], join(folder, `n${member}.log`)).start();
    });
  }

  static async start(trial: Trial): Promise<NomadCluster> {
    const cluster = new NomadCluster(trial.newFolder('nomad'), await reservePorts());
    const { http } = cluster.ports(await cluster.leadingMember());
    const paused = { SchedulerAlgorithm: 'binpack', PauseEvalBroker: true };
    await until('Nomad to pause', () => cluster.http.post(http, '/v1/operator/scheduler/configuration', paused));
    await cluster.http.post(http, '/v1/jobs', { Job: parameterizedJob });
    return cluster;
  }

  async leader(): Promise<Daemon> {
    return nth(this.servers, await this.leadingMember());
  }

  /** Sends no idempotency token, which would give Nomad more to do. */
  async httpWriter(): Promise<Writer> {
    const port = this.ports(await this.leadingMember()).http;
    const http = new JsonHttp();
    const path = `/v1/job/${parameterizedJob.ID}/dispatch`;
    return {
      write: () => http.post(port, path, { Payload: Buffer.from(distinctText(payloadBytes)).toString('base64') }),
      [Symbol.asyncDispose]: () => Promise.resolve(http.close()),
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.http.close();
    await Promise.all(this.servers.map((server) => server.end()));
    rmSync(this.folder, { recursive: true });
  }

  private leadingMember(): Promise<number> {
    return until('Nomad to agree on a leader', async () => {
      const views = await Promise.all(
        members.map((member) => this.http.get<string>(this.ports(member).http, '/v1/status/leader')),
      );
      return members.find((member) => views.every((leader) => leader === `127.0.0.1:${this.ports(member).rpc}`));
    });
  }

  private ports(member: number): { http: number; rpc: number; serf: number } {
    const http = this.firstPort + 3 * member;
    return { http, rpc: http + 1, serf: http + 2 };
  }

  private configuration(member: number): string {
    const { http, rpc, serf } = this.ports(member);
    return `
      name = "n${member}"
      data_dir = ${JSON.stringify(join(this.folder, `n${member}`))}
      bind_addr = "127.0.0.1"
      log_level = "WARN"
      disable_update_check = true
      limits { http_max_conns_per_client = 0 }
      ports { http = ${http}, rpc = ${rpc}, serf = ${serf} }
      advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
      consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
      server {
        enabled = true
        bootstrap_expect = ${members.length}
        server_join {
          retry_join = ${JSON.stringify(members.map((other) => `127.0.0.1:${this.ports(other).serf}`))}
          retry_interval = "1s"
        }
      }
    `;
  }
}
