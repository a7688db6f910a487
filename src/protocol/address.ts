export const maxPort = 65_535;

/** HOST:PORT, with an IPv6 host in brackets. */
export const addressPattern = /^(?:([\w.-]{1,253})|\[([\da-fA-F:.]+)\]):(\d{1,5})$/;

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** Undefined unless the address could be dialled. */
export function parseAddress(address: string): Endpoint | undefined {
  const [, name, ipv6, digits] = addressPattern.exec(address) ?? [];
  const [host, port] = [name ?? ipv6, Number(digits)];
  return host !== undefined && port >= 1 && port <= maxPort ? { host, port } : undefined;
}
