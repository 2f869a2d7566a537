// How the settings of sockets and launchers are written.
import { isIP } from 'node:net';
import { type Grammar, splitList } from './grammar.js';

/** Which interfaces `NCCL_SOCKET_IFNAME` allows. */
export interface InterfaceFilter {
  readonly text: string;
  readonly names: readonly string[];
  /** Whether the names are whole, and not prefixes. */
  readonly exact: boolean;
  readonly exclude: boolean;
}

/** What sockets may use. Plain data, so it can go to another thread. */
export interface NetworkSettings {
  readonly interfaces?: InterfaceFilter;
  readonly family?: 'AF_INET' | 'AF_INET6';
  /** Where to listen, both ends included; anywhere if undefined. */
  readonly ports?: { readonly first: number; readonly last: number };
}

export interface HostAndPort {
  readonly host: string;
  readonly port: number;
}

export const LAUNCHERS = ['auto', 'none', 'torchrun', 'pmix', 'pmi', 'slurm', 'kubernetes'] as const;
const MIN_SECRET_LENGTH = 16;

export const isPort = (port: unknown) => Number.isInteger(port) && (port as number) >= 1 && (port as number) <= 65_535;

export const interfaceFilter: Grammar<InterfaceFilter> = {
  expected: 'a list of interface names',
  parse(input, refuse) {
    const text = input.trim();
    const [, exclude, exact, list] = /^(\^?)(=?)(.*)$/s.exec(text) as string[];
    const names = splitList(list, ',');
    return names.length > 0 ? { text, names, exact: exact !== '', exclude: exclude !== '' } : refuse();
  },
};

export const portRange: Grammar<NonNullable<NetworkSettings['ports']>> = {
  expected: 'a range of ports, such as 40000-40100',
  parse(input, refuse) {
    const [first, last] = (/^(\d+)-(\d+)$/.exec(input.trim()) ?? []).slice(1).map(Number);
    return isPort(first) && isPort(last) && first <= last ? { first, last } : refuse();
  },
};

export const hostAndPort: Grammar<HostAndPort> = {
  expected: 'host:port, or [IPv6 address]:port',
  parse(input, refuse) {
    const [, ipv6, name, digits] = /^(?:\[(.+)\]|([\w.-]+)):(\d+)$/.exec(input.trim()) ?? [];
    const port = Number(digits);
    return isPort(port) && (name || isIP(ipv6) === 6) ? { host: name ?? ipv6, port } : refuse();
  },
};

/** Whoever sees a handshake can test guesses at leisure, so a short one is no secret. */
export const secretText: Grammar<string> = {
  expected: `text of at least ${MIN_SECRET_LENGTH} characters`,
  parse: (input, refuse) =>
    input.trim().length >= MIN_SECRET_LENGTH ? input.trim() : refuse('`openssl rand -hex 32` makes one'),
};
