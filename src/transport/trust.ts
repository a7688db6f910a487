import { X509Certificate } from 'node:crypto';

const certificateBlock = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
const serverAuth = '1.3.6.1.5.5.7.3.1';
/** OpenSSL's trust settings in DER, as `openssl x509 -addtrust serverAuth` appends them to a certificate. */
const trustedForServers = Buffer.from('300c300a06082b06010505070301', 'hex');

export function isInDate({ validFrom, validTo }: X509Certificate): boolean {
  return Date.now() >= Date.parse(validFrom) && Date.now() <= Date.parse(validTo);
}

export function isForServers(certificate: X509Certificate): boolean {
  const extendedKeyUsage = certificate.keyUsage as string[] | undefined;
  return extendedKeyUsage?.includes(serverAuth) ?? true;
}

function asAnchor({ raw }: X509Certificate): string {
  const base64 = Buffer.concat([raw, trustedForServers]).toString('base64');
  const lines = base64.match(/.{1,64}/g) ?? [];
  return ['-----BEGIN TRUSTED CERTIFICATE-----', ...lines, '-----END TRUSTED CERTIFICATE-----'].join('\n');
}

export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(certificateBlock) ?? []).map((block) => new X509Certificate(block));
}

/**
 * The `ca` to give Node's TLS so that it trusts every CA in `pem`. OpenSSL ends a chain only at a root, unless a
 * certificate is marked as trusted; so an intermediate CA that comes without its issuer is marked. Node's
 * `allowPartialTrustChain` would do much the same, but only from 20.18.
 */
export function trustAnchors(pem: string): string {
  const given = certificatesIn(pem);
  return pem.replace(certificateBlock, (block) => {
    const certificate = new X509Certificate(block);
    const lacksIssuer = !given.some((issuer) => certificate.checkIssued(issuer));
    // OpenSSL checks neither the dates nor the purpose of a marked certificate.
    const isFit = certificate.ca && isInDate(certificate) && isForServers(certificate);
    return isFit && lacksIssuer ? asAnchor(certificate) : block;
  });
}

/** Whether a handshake failed because no chain leads from the certificate to a trusted CA. */
export function isUnknownIssuer({ code = '' }: NodeJS.ErrnoException): boolean {
  return /^UNABLE_TO_(GET_ISSUER_CERT_LOCALLY|VERIFY_LEAF)|SELF_SIGNED/.test(code);
}

/** Whether a handshake failed because the certificate was refused. Node has no code for some of OpenSSL's reasons. */
export function isDistrust({ code = '' }: NodeJS.ErrnoException): boolean {
  return /CERT|SIGNATURE|^(INVALID_CA|INVALID_PURPOSE|PATH_LENGTH_EXCEEDED|UNSPECIFIED)$/.test(code);
}

export function describeDistrust(error: NodeJS.ErrnoException): string {
  if (isUnknownIssuer(error)) return 'no chain leads from it to the given CA';
  // The chain reached a given certificate that `trustAnchors` did not mark.
  if (error.code === 'UNABLE_TO_GET_ISSUER_CERT') return 'the intermediate CA is out of date, or not a CA for servers';
  return error.message;
}
