import { Agent, request, type OutgoingHttpHeaders } from 'node:http';

const silenceMs = 30_000;

/** JSON over kept-alive HTTP/1.1. It costs far less CPU than `fetch`, and the load shares the servers' cores. */
export class JsonHttp {
  private readonly agent = new Agent({ keepAlive: true, timeout: silenceMs });

  constructor(private readonly headers: OutgoingHttpHeaders = {}) {}

  async get<T>(port: number, path: string): Promise<T> {
    return JSON.parse(await this.getText(port, path)) as T;
  }

  getText(port: number, path: string): Promise<string> {
    return this.send(port, 'GET', path, undefined, this.headers);
  }

  async post<T>(port: number, path: string, body: unknown, headers?: OutgoingHttpHeaders): Promise<T> {
    const all = { ...this.headers, 'content-type': 'application/json', ...headers };
    return JSON.parse(await this.send(port, 'POST', path, JSON.stringify(body), all)) as T;
  }

  close(): void {
    this.agent.destroy();
  }

  private send(
    port: number,
    method: string,
    path: string,
    body: string | undefined,
    headers: OutgoingHttpHeaders,
  ): Promise<string> {
    return new Promise<string>((resolve, reject) => {
      const call = request({ host: '127.0.0.1', port, method, path, headers, agent: this.agent }, (response) => {
        const { statusCode = 0 } = response;
        let text = '';
        response.setEncoding('utf8').on('error', reject);
        response.on('data', (chunk: string) => (text += chunk));
        response.on('end', () => (statusCode < 300 ? resolve(text) : reject(new Error(`HTTP ${statusCode}: ${text}`))));
      });
      call.on('timeout', () => call.destroy(new Error(`no answer to ${path} in ${silenceMs / 1000} s`)));
      call.on('error', reject).end(body);
    });
  }
}
