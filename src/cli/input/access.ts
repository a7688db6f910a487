import { givenAuthority } from './certificate.js';
import { givenToken } from './token.js';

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

/** What a worker or a client was told about reaching the cluster. */
export function givenAccess({ controllers, tokenFile, tlsCa }: AccessFlags): Access {
  return { controllers, token: givenToken(tokenFile), ca: givenAuthority(tlsCa) };
}
