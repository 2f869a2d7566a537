import { createHmac } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { type HostAndPort, isPort, type NetworkSettings } from '../config/network.js';
import { BOOT } from '../config/settings.js';
import { interfaceOf } from '../sockets/interfaces.js';

/** Where a job's door is, for ranks on other machines. */
export interface Route {
  /** Best first. */
  readonly addresses: readonly string[];
  /** The door is on the first of these that was free. */
  readonly ports: readonly number[];
  /** Whose addresses they are. Undefined if a user or a launcher named them, as rank 0's. */
  readonly machine?: string;
  /** Whether rank 0 may be elsewhere, in which case the door tells where. */
  readonly roaming?: boolean;
}

/** Below those that Linux gives to outgoing connections, and those of Kubernetes' node ports. */
const DEFAULT_PORTS = { first: 20_000, last: 29_999 };
const CANDIDATE_PORTS = 3;

/** A name for these things together, from which they cannot be read. */
export function digest(key: string, ...things: unknown[]): string {
  return createHmac('sha256', key).update(JSON.stringify(things)).digest('hex');
}

/** Equal for processes that can reach each other's Unix sockets. */
export function thisMachine(): string {
  return digest('machine', BOOT, readlinkSync('/proc/self/ns/net')).slice(0, 16);
}

/** Whether a route leads here. Copies of one virtual machine differ only in their addresses. */
export function isHome({ machine, addresses }: Route): boolean {
  return machine === thisMachine() && interfaceOf(addresses[0]) !== undefined;
}

export function routeTo({ host, port }: HostAndPort): Route {
  return { addresses: [host], ports: [port] };
}

/** A few ports that follow from `seed`, for a door that must be named before it can be opened. */
export function candidatePorts(seed: string, { ports: { first, last } = DEFAULT_PORTS }: NetworkSettings): number[] {
  const count = last - first + 1;
  const start = Number.parseInt(digest(seed).slice(0, 8), 16);
  const tries = Math.min(CANDIDATE_PORTS, count);
  return Array.from({ length: tries }, (_, index) => first + ((start + index * Math.floor(count / tries)) % count));
}

/** A route as one word. */
export function formatRoute({ addresses, ports, machine, roaming }: Route): string {
  return Buffer.from(JSON.stringify({ addresses, ports, machine, roaming })).toString('base64url');
}

/** Gives nothing if the text is no route. */
export function parseRoute(text: string): Route | undefined {
  const isList = (list: unknown, valid: (item: unknown) => boolean) =>
    Array.isArray(list) && list.length >= 1 && list.length <= 16 && list.every(valid);
  try {
    const route = JSON.parse(Buffer.from(text, 'base64url').toString());
    const valid =
      isList(route.addresses, (address) => typeof address === 'string' && /^[\w.:%-]{1,253}$/.test(address)) &&
      isList(route.ports, isPort) &&
      formatRoute(route) === text;
    return valid ? route : undefined;
  } catch {
    return undefined;
  }
}
