import { parseCertificates } from '../../client/certificates.js';
import { messageOf } from '../../protocol/errors.js';
import { UsageError } from '../failure.js';
import { readTextFile } from './text-file.js';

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
