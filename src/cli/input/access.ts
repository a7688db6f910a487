import type { Command } from 'commander';
import { parseCertificates } from '../../client/certificates.js';
import { messageOf } from '../../protocol/errors.js';
import { UsageError } from '../failure.js';
import { readTextFile } from './text-file.js';
import { addresses } from './values.js';

export function readCertificateFile(path: string, source: string): string {
  const pem = readTextFile(path, `${source} file`);
  try {
    parseCertificates(pem);
  } catch (error) {
    throw new UsageError(`cannot use the ${source} file ${path}: ${messageOf(error)}`);
  }
  return pem;
}

/** PEM text from `--tls-ca`, or else from the file that XCE_TLS_CA names. */
export function givenAuthority(tlsCa: string | undefined): string | undefined {
  if (tlsCa !== undefined) return readCertificateFile(tlsCa, '--tls-ca');
  return process.env.XCE_TLS_CA ? readCertificateFile(process.env.XCE_TLS_CA, 'XCE_TLS_CA') : undefined;
}

/** A token travels in an HTTP header. The message never shows it. */
function checked(text: string, source: string): string {
  const token = text.trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new UsageError(
    `${source} must hold one token, of printable ASCII without spaces; \`xce token secret\` makes one`,
  );
}

export function readTokenFile(path: string): string {
  return checked(readTextFile(path, 'token file'), `the token file ${path}`);
}

/** From `--token-file`, or else from XCE_TOKEN. */
export function givenToken(tokenFile: string | undefined): string | undefined {
  if (tokenFile !== undefined) return readTokenFile(tokenFile);
  return process.env.XCE_TOKEN ? checked(process.env.XCE_TOKEN, 'XCE_TOKEN') : undefined;
}

export interface AccessFlags {
  readonly controllers?: string[];
  readonly tokenFile?: string;
  readonly tlsCa?: string;
}

export interface Access {
  readonly controllers: string[] | undefined;
  readonly token: string | undefined;
  readonly ca: string | undefined;
}

export function withAccessOptions(command: Command): Command {
  return command
    .option(
      '--controllers <host:port,...>',
      'where the cluster is (default: XCE_CONTROLLERS, xce login or xce dev)',
      addresses,
    )
    .option('--token-file <file>', 'a file that holds the token (default: XCE_TOKEN, or xce login)')
    .option('--tls-ca <file>', 'use TLS, and trust this CA alone (default: XCE_TLS_CA)');
}

/** What a worker or a client was told about reaching the cluster. */
export function givenAccess({ controllers, tokenFile, tlsCa }: AccessFlags): Access {
  return { controllers, token: givenToken(tokenFile), ca: givenAuthority(tlsCa) };
}
