import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { BlockList, isIP, isIPv6 } from 'node:net';
import type { Tls } from '../../api/edge/context.js';
import { parseCertificates } from '../../client/certificates.js';
import { messageOf } from '../../protocol/errors.js';
import { trialHandshake } from '../../transport/trial-handshake.js';
import { describeDistrust, isForServers, isInDate, isUnknownIssuer, trustAnchors } from '../../transport/trust.js';
import { UsageError } from '../failure.js';
import { givenAuthority, readCertificateFile } from '../input/access.js';
import { readTextFile } from '../input/text-file.js';

export interface TlsFlags {
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsCa?: string;
  readonly insecure?: boolean;
}

interface Exposure {
  readonly listenHost: string;
  readonly advertisedHost: string;
  readonly hasPeers: boolean;
}

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

function isLoopback(host: string): boolean {
  return host === 'localhost' || loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

function parseKey(pem: string, path: string): KeyObject {
  try {
    return createPrivateKey(pem);
  } catch (error) {
    throw new UsageError(`the --tls-key file ${path} must hold an unencrypted PEM private key: ${messageOf(error)}`);
  }
}

/** The usual mistakes, which can be named better than a handshake names them, and found without the CA. */
function checkValidity(certificate: X509Certificate, path: string, host: string): void {
  const { validFrom, validTo, subjectAltName = 'no subjectAltName' } = certificate;
  if (!isInDate(certificate)) {
    throw new UsageError(`the certificate ${path} is valid only from ${validFrom} to ${validTo}`);
  }
  if (!isForServers(certificate)) {
    throw new UsageError(`the certificate ${path} is not for servers; reissue it with extendedKeyUsage=serverAuth`);
  }
  if (!(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host))) {
    throw new UsageError(
      `the certificate ${path} does not cover the advertised host ${host} (it has ${subjectAltName}); reissue it, or change --advertise`,
    );
  }
}

/** What a controller serves and dials with, or nothing for plain text. Refuses what others would refuse later. */
export function tlsFrom({ tlsCert, tlsKey, tlsCa, insecure }: TlsFlags, place: Exposure): Tls | undefined {
  if ((tlsCert ?? tlsKey ?? tlsCa) === undefined) {
    if (insecure || isLoopback(place.listenHost)) return undefined;
    throw new UsageError(
      `listening on ${place.listenHost} without TLS would show tokens and jobs to the network; give --tls-cert and --tls-key, or --insecure`,
    );
  }
  if (tlsCert === undefined || tlsKey === undefined) {
    throw new UsageError('TLS on a controller needs both --tls-cert and --tls-key');
  }
  const cert = readCertificateFile(tlsCert, '--tls-cert');
  const key = readTextFile(tlsKey, '--tls-key file');
  const authority = givenAuthority(tlsCa);
  const ca = trustAnchors(authority ?? cert);

  const [leaf] = parseCertificates(cert);
  if (!leaf.checkPrivateKey(parseKey(key, tlsKey))) {
    throw new UsageError(`the key ${tlsKey} does not belong to the certificate ${tlsCert}`);
  }
  checkValidity(leaf, tlsCert, place.advertisedHost);

  async function verify(): Promise<void> {
    const error = await trialHandshake({ cert, key, ca }, place.advertisedHost);
    if (!error) return;
    const caPath = tlsCa ?? process.env.XCE_TLS_CA;
    if (!isUnknownIssuer(error)) {
      const files = authority === undefined ? tlsCert : `${tlsCert} and the CA in ${caPath}`;
      throw new UsageError(
        `a TLS handshake with the certificate ${files} fails: ${describeDistrust(error)}; reissue the certificate or CA at fault`,
      );
    }
    if (authority !== undefined) {
      throw new UsageError(
        `the certificate ${tlsCert} was not issued by the CA in ${caPath}; give the CA that issued it, or append the intermediate CAs between them to ${tlsCert}`,
      );
    }
    if (place.hasPeers) {
      throw new UsageError(`to verify its peers, a controller needs the CA that issued ${tlsCert}; give --tls-ca`);
    }
  }
  return { cert, key, ca, verify };
}
