import type { Command } from 'commander';
import { givenAuthority } from './certificate.js';
import { givenToken } from './token.js';
import { addresses } from './values.js';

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
    .option('--controllers <host:port,...>', 'where the cluster is (default: XCE_CONTROLLERS, or xce dev)', addresses)
    .option('--token-file <file>', 'a file that holds the token (default: XCE_TOKEN)')
    .option('--tls-ca <file>', 'use TLS, and trust this CA alone (default: XCE_TLS_CA)');
}

/** What a worker or a client was told about reaching the cluster. */
export function givenAccess({ controllers, tokenFile, tlsCa }: AccessFlags): Access {
  return { controllers, token: givenToken(tokenFile), ca: givenAuthority(tlsCa) };
}
