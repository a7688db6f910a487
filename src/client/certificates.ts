import { X509Certificate } from 'node:crypto';

/** Node's TLS passes over text that it cannot parse, so a wrong file would show only later, as distrust of everyone. */
export function parseCertificates(pem: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const [first, ...rest] = blocks.map((block) => new X509Certificate(block));
  if (!first) throw new Error('it holds no PEM certificate');
  return [first, ...rest];
}
