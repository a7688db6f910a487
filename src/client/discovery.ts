import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseAddress } from '../protocol/address.js';
import { loginVersion, type Login } from '../protocol/credentials.js';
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

/** Where `xce login` saves. */
export function savedLoginPath(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'xce', 'login.json');
}

/** A job's own login, or else the one that its user saved. */
function readLogin(): Login | undefined {
  const path = process.env.XCE_LOGIN || savedLoginPath();
  try {
    // This decoder drops a byte order mark, which an editor may add.
    const text = new TextDecoder().decode(readFileSync(path));
    const { version, controllers, token, ca } = JSON.parse(text) as Record<string, unknown>;
    if (version !== loginVersion) throw new Error(`it is not of version ${loginVersion}`);
    if (!Array.isArray(controllers) || typeof token !== 'string') throw new Error('a field is missing');
    return { controllers: controllers.map(String), token, ca: typeof ca === 'string' ? ca : undefined };
  } catch (error) {
    if (process.env.XCE_LOGIN) return fail('invalid', `cannot read the XCE_LOGIN file ${path}: ${describe(error)}`);
    // A home that is closed to this account, as under a service manager, holds no login of its own.
    if (['ENOENT', 'ENOTDIR', 'EACCES'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    return fail('invalid', `cannot read ${path}: ${describe(error)}; run "xce logout", and log in again`);
  }
}

/** JSON's own message would quote the text, and with it the token. */
function describe(error: unknown): string {
  return error instanceof SyntaxError ? 'it is not JSON' : messageOf(error);
}

function devToken(controllers: readonly string[]): string {
  const dev = readDevCluster();
  if (!dev || !controllers.every((address) => dev.controllers.includes(address))) {
    fail('unauthenticated', `no token for ${controllers.join(', ')}; set XCE_TOKEN, or run "xce login"`);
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

/** Fills in what is not given: from XCE_CONTROLLERS, XCE_TOKEN and XCE_TLS_CA, else from a login, else from the `xce dev` cluster. */
export function discover(given: { controllers?: readonly string[]; token?: string; ca?: string }): {
  controllers: string[];
  token: string;
  ca: string | undefined;
} {
  const named = given.controllers ?? controllersFromEnvironment();
  const ownToken = given.token ?? (process.env.XCE_TOKEN || undefined);
  const found = named && ownToken !== undefined ? undefined : readLogin();
  // A login's token goes to no other cluster.
  const login = named?.some((address) => !found?.controllers.includes(address)) ? undefined : found;
  const controllers = [...(named ?? login?.controllers ?? readDevCluster()?.controllers ?? [])];
  if (controllers.length === 0) {
    fail(
      'invalid',
      'no controllers are known; set XCE_CONTROLLERS, run "xce login", or start a local cluster with "xce dev"',
    );
  }
  controllers.forEach(checkAddress);
  const token = (ownToken ?? login?.token ?? devToken(controllers)).trim();
  if (!/^[ -~]+$/.test(token)) fail('unauthenticated', 'the token must be one line of printable ASCII');
  return { controllers, token, ca: authority(given.ca) ?? login?.ca };
}
