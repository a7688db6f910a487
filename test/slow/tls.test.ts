// Needs openssl.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { reservePorts } from '../../scripts/free-ports.js';
import { connect } from '../../src/client/index.js';
import { eventually } from '../support/eventually.js';
import { Sandbox } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

const secret = 'the-cluster-secret';
const tlsFlags = '--tls-cert node.crt --tls-key node.key';

/** Holds two CAs, `ca` and `other`, and `node`, which the first has issued for 127.0.0.1. */
function sandboxWithCertificates(context: TestContext) {
  const sandbox = new Sandbox(context);
  const make = (name: string, more = '') => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout ${name}.key`;
    const line = `req -x509 ${key} -subj /CN=${name} -out ${name}.crt ${more}`;
    execFileSync('openssl', line.trim().split(' '), { cwd: sandbox.folder, stdio: 'pipe' });
  };
  make('ca');
  make('other');
  make('node', '-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE');
  sandbox.env.XCE_TOKEN = secret;
  return sandbox;
}

async function refuses(sandbox: Sandbox, line: string, exitCode: number, message: RegExp) {
  const { code, stderr } = await sandbox.xce(line.split(' '));
  assert.match(stderr, message);
  assert.equal(code, exitCode, line);
}

suite('TLS', (test) => {
  test('a cluster runs a job, forwards HTTP, and is refused under a wrong CA or host name', async (context) => {
    const sandbox = sandboxWithCertificates(context);
    const port = await reservePorts();
    const controllers = [0, 1, 2].map((index) => `127.0.0.1:${port + index}`);
    const peers = controllers.map((address, index) => `c${index}=${address}`).join();
    for (const id of ['c0', 'c1', 'c2']) {
      sandbox.startXce(`controller --data ${id} --id ${id} --peers ${peers} ${tlsFlags} --tls-ca ca.crt`.split(' '));
    }
    const ca = readFileSync(join(sandbox.folder, 'ca.crt'), 'utf8');
    const client = await eventually('a controller', () => connect({ controllers, token: secret, ca }));
    context.defer(() => client.close());
    sandbox.env.XCE_CONTROLLERS = controllers.join();

    const token = (await sandbox.xce('token create --owner w1 --role worker --tls-ca ca.crt'.split(' '))).stdout;
    assert.match(token, /^\S+\n$/);
    sandbox.startXce('worker --data w1 --name w1 --tls-ca ca.crt'.split(' '), { XCE_TOKEN: token });
    const job = await sandbox.xce('submit --follow --quiet -- echo sealed'.split(' '), { XCE_TLS_CA: 'ca.crt' });
    assert.deepEqual([job.code, job.stdout], [0, 'sealed\n']);

    // At least two of the three must forward.
    const options = { ca, method: 'POST', headers: { authorization: `Bearer ${secret}`, 'idempotency-key': 'once' } };
    const ids = new Set<string>();
    for (const address of controllers) {
      const response = await eventually(`${address} to take the job`, async () => {
        const answer = await new Promise<IncomingMessage>((resolve, reject) => {
          request(`https://${address}/v1/jobs`, options, resolve)
            .on('error', reject)
            .setHeader('content-type', 'application/json')
            .end(JSON.stringify({ command: ['true'], hold: true }));
        });
        return answer.statusCode! < 300 && answer;
      });
      ids.add(((await json(response)) as { id: string }).id);
    }
    assert.equal(ids.size, 1);
    assert.equal((await client.getJob([...ids][0]!)).reason, 'held');

    const listed = (await sandbox.xce('token list --tls-ca ca.crt'.split(' '))).stdout;
    assert.ok(!listed.includes(token.trim()));
    const [, id] = /^(\S+) +w1 +worker /m.exec(listed)!;
    assert.equal((await sandbox.xce(`token revoke ${id} --tls-ca ca.crt`.split(' '))).code, 0);
    assert.deepEqual(await client.listTokens(), { tokens: [] });

    await refuses(sandbox, 'jobs --tls-ca other.crt', 1, /error: .*certificate/);
    await refuses(sandbox, `jobs --tls-ca ca.crt --controllers localhost:${port}`, 1, /error: .*certificate/);
    await refuses(sandbox, 'jobs --retry-for 1s', 1, /error: .*TLS/);
  });

  test('a controller refuses files that cannot work, by name', async (context) => {
    const sandbox = sandboxWithCertificates(context);
    const port = await reservePorts();
    const cases: [string, RegExp][] = [
      ['--tls-cert node.crt', /needs both --tls-cert and --tls-key/],
      ['--tls-cert absent.crt --tls-key node.key', /cannot read the --tls-cert file absent.crt/],
      ['--tls-cert node.key --tls-key node.key', /--tls-cert file node.key: it holds no PEM certificate/],
      ['--tls-cert node.crt --tls-key node.crt', /--tls-key file node.crt must hold/],
      ['--tls-cert node.crt --tls-key other.key', /other.key does not belong to the certificate node.crt/],
      [`${tlsFlags} --tls-ca other.crt`, /node.crt was not issued by the CA in other.crt/],
      [`${tlsFlags} --advertise localhost:${port}`, /node.crt does not cover the advertised host localhost/],
      [`${tlsFlags} --id c2 --join 127.0.0.1:${port + 1}`, /give --tls-ca/],
    ];
    for (const [flags, message] of cases) {
      await refuses(sandbox, `controller --data d --listen 127.0.0.1:${port} ${flags}`, 2, message);
    }
  });

  test('plain text beyond loopback needs --insecure, and a TLS client is told that the port is plain', async (context) => {
    const sandbox = sandboxWithCertificates(context);
    const port = await reservePorts();
    const line = `controller --data d --listen 0.0.0.0:${port} --advertise 127.0.0.1:${port}`;
    await refuses(sandbox, line, 2, /without TLS.*--insecure/);
    await sandbox.startXce(`${line} --insecure`.split(' ')).printed(/listening/);
    await refuses(sandbox, `status --node 127.0.0.1:${port} --tls-ca ca.crt`, 1, /error: .*TLS/);
  });
});
