import type { X509Certificate } from 'node:crypto';
import { certificatesIn } from '../transport/trust.js';

/** Node's TLS passes over text that it cannot parse, so a wrong file would show only later, as distrust of everyone. */
export function parseCertificates(pem: string): [X509Certificate, ...X509Certificate[]] {
  const [first, ...rest] = certificatesIn(pem);
  if (!first) throw new Error('it holds no PEM certificate');
  return [first, ...rest];
}
