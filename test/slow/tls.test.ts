// Needs openssl.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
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

const forLoopback = '-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE';
const issuedBy = (name: string) => `-CA ${name}.crt -CAkey ${name}.key`;

function openssl({ folder }: Sandbox, line: string) {
  execFileSync('openssl', line.trim().split(' '), { cwd: folder, stdio: 'pipe' });
}

function make(sandbox: Sandbox, name: string, more = '') {
  const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout ${name}.key`;
  openssl(sandbox, `req -x509 ${key} -subj /CN=${name} -out ${name}.crt ${more}`);
}

/** Holds the CAs `root`, `ca` and `other`, and `node`, which `ca` has issued for 127.0.0.1. An intermediate is `root`'s. */
function sandboxWithCertificates(context: TestContext, kind: 'a root' | 'an intermediate' = 'a root') {
  const sandbox = new Sandbox(context);
  make(sandbox, 'root');
  make(sandbox, 'ca', kind === 'a root' ? '' : issuedBy('root'));
  make(sandbox, 'other');
  make(sandbox, 'node', `${issuedBy('ca')} ${forLoopback}`);
  sandbox.env.XCE_TOKEN = secret;
  return sandbox;
}

async function refuses(sandbox: Sandbox, line: string, exitCode: number, message: RegExp) {
  const run = sandbox.startXce(line.split(' '));
  await eventually(`the end of xce ${line}`, () => run.code !== undefined);
  const { code, stderr } = run;
  assert.match(stderr, message);
  assert.equal(code, exitCode, line);
}

suite('TLS', (test) => {
  for (const kind of ['a root', 'an intermediate'] as const) {
    test(`under ${kind} CA a cluster runs a job, forwards HTTP, and is refused under a wrong CA or host name`, async (context) => {
      const sandbox = sandboxWithCertificates(context, kind);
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
      const offer = { connection: 'upgrade', upgrade: 'h2c' };
      const headers = { ...offer, authorization: `Bearer ${secret}`, 'idempotency-key': 'once' };
      const options = { ca: ca + readFileSync(join(sandbox.folder, 'root.crt'), 'utf8'), method: 'POST', headers };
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

      await refuses(
        sandbox,
        'jobs --tls-ca other.crt',
        1,
        /error: .*certificate .* no chain leads from it to the given CA/,
      );
      await refuses(sandbox, `jobs --tls-ca ca.crt --controllers localhost:${port}`, 1, /error: .*certificate/);
      await refuses(sandbox, 'jobs --retry-for 1s', 1, /error: .*TLS/);
    });
  }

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

  test('a controller starts with a chain only if a handshake would accept it', async (context) => {
    const sandbox = sandboxWithCertificates(context, 'an intermediate');
    const port = await reservePorts();
    const line = (name: string, ca: string) =>
      `controller --data d --listen 127.0.0.1:${port} --tls-cert ${name}.crt --tls-key ${name}.key --tls-ca ${ca}.crt`;
    make(sandbox, 'client', `${issuedBy('ca')} ${forLoopback} -addext extendedKeyUsage=clientAuth`);
    make(sandbox, 'signer', `${issuedBy('ca')} ${forLoopback} -addext keyUsage=cRLSign`);
    make(sandbox, 'by-leaf', `${issuedBy('node')} ${forLoopback}`);
    make(sandbox, 'narrow', '-addext nameConstraints=critical,permitted;IP:10.0.0.0/255.0.0.0');
    make(sandbox, 'outside', `${issuedBy('narrow')} ${forLoopback}`);
    make(sandbox, 'sibling', issuedBy('root'));
    openssl(sandbox, 'x509 -x509toreq -in ca.crt -key ca.key -copy_extensions copy -out ca.csr');
    openssl(sandbox, `x509 -req -in ca.csr -copy_extensions copy ${issuedBy('root')} -days -1 -out expired.crt`);
    const cases = [
      ['node', 'root', /not issued by the CA in root.crt; .* append the intermediate CAs/],
      ['node', 'sibling', /not issued by the CA in sibling.crt/],
      ['node', 'expired', /handshake .* expired.crt fails: the intermediate CA is out of date/],
      ['client', 'ca', /extendedKeyUsage=serverAuth/],
      ['signer', 'ca', /handshake .* fails: .*purpose/],
      ['by-leaf', 'node', /by-leaf.crt/],
      ['outside', 'narrow', /handshake .* fails: /],
    ] as const;
    for (const [name, ca, message] of cases) await refuses(sandbox, line(name, ca), 2, message);

    const read = (name: string) => readFileSync(join(sandbox.folder, name), 'utf8');
    writeFileSync(join(sandbox.folder, 'node.crt'), read('node.crt') + read('ca.crt'));
    await sandbox.startXce(line('node', 'root').split(' ')).printed(/listening/);
    const status = (ca: string) => `status --node 127.0.0.1:${port} --tls-ca ${ca}.crt`;
    for (const ca of ['root', 'ca']) assert.equal((await sandbox.xce(status(ca).split(' '))).code, 0);
    await refuses(sandbox, status('sibling'), 1, /no chain leads from it to the given CA/);
    await refuses(sandbox, status('expired'), 1, /not trusted: the intermediate CA is out of date/);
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
