import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseAddress } from '../protocol/address.js';
import { failure, messageOf, type ErrorCode } from '../protocol/errors.js';
import { parseCertificates } from './certificates.js';
import { XceError } from './error.js';

interface DevCluster {
  readonly controllers: string[];
  readonly tokenFile: string;
}

function fail(code: ErrorCode, message: string): never {
  throw new XceError(failure(code, message));
}

/** Where `xce dev` keeps its data, its secret and `dev.json`. */
export function devHome(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'xce');
}

export function devPointerPath(): string {
  return join(devHome(), 'dev.json');
}

function readDevCluster(): DevCluster | undefined {
  const path = devPointerPath();
  try {
    const { version, controllers, tokenFile } = JSON.parse(readFileSync(path, 'utf8')) as Record<string, unknown>;
    if (version !== 1) throw new Error('it is not of version 1');
    if (!Array.isArray(controllers) || typeof tokenFile !== 'string') throw new Error('a field is missing');
    return { controllers: controllers.map(String), tokenFile: resolve(devHome(), tokenFile) };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    return fail('invalid', `cannot read ${path}: ${messageOf(error)}; run "xce dev" to write it again`);
  }
}

function devToken(controllers: readonly string[]): string {
  const dev = readDevCluster();
  if (!dev || !controllers.every((address) => dev.controllers.includes(address))) {
    fail('unauthenticated', `no token for ${controllers.join(', ')}; set XCE_TOKEN`);
  }
  try {
    return readFileSync(dev.tokenFile, 'utf8');
  } catch (error) {
    return fail('unauthenticated', `cannot read the secret of "xce dev": ${messageOf(error)}`);
  }
}

function controllersFromEnvironment(): string[] | undefined {
  const addresses = (process.env.XCE_CONTROLLERS ?? '').split(/[\s,]+/).filter(Boolean);
  return addresses.length > 0 ? addresses : undefined;
}

function checkAddress(address: string): void {
  if (!parseAddress(address)) {
    fail('invalid', `a controller's address must be HOST:PORT, not ${JSON.stringify(address)}`);
  }
}

function authority(given: string | undefined): string | undefined {
  const path = process.env.XCE_TLS_CA;
  try {
    const pem = given ?? (path ? readFileSync(path, 'utf8') : undefined);
    if (pem !== undefined) parseCertificates(pem);
    return pem;
  } catch (error) {
    const source = given === undefined ? `the XCE_TLS_CA file ${path}` : 'the text given as ca';
    return fail('invalid', `cannot use ${source}: ${messageOf(error)}`);
  }
}

/** Fills in what is not given: from XCE_CONTROLLERS, XCE_TOKEN and XCE_TLS_CA, else from the `xce dev` cluster. */
export function discover(given: { controllers?: readonly string[]; token?: string; ca?: string }): {
  controllers: string[];
  token: string;
  ca: string | undefined;
} {
  const controllers = [...(given.controllers ?? controllersFromEnvironment() ?? readDevCluster()?.controllers ?? [])];
  if (controllers.length === 0) {
    fail('invalid', 'no controllers are known; set XCE_CONTROLLERS, or start a local cluster with "xce dev"');
  }
  controllers.forEach(checkAddress);
  const token = (given.token ?? (process.env.XCE_TOKEN || devToken(controllers))).trim();
  if (!/^[ -~]+$/.test(token)) fail('unauthenticated', 'the token must be one line of printable ASCII');
  return { controllers, token, ca: authority(given.ca) };
}
