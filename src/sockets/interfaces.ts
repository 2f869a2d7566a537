import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { InterfaceFilter, NetworkSettings } from '../config/network.js';
import { CollectiveError } from '../errors/collective-error.js';

/** A machine with more addresses than these offers the best. */
const MAX_ADDRESSES = 8;
/** Bridges and links to a machine's own containers and guests, which seldom lead anywhere else. */
const INWARD = /^(docker|br-|virbr|veth|cni|lxc|lxd|podman)/;

export const LOOPBACK = ['127.0.0.1', '::1'];

export const isLoopback = (address: string) => /^(127(\.\d+){3}|::1|localhost)$/.test(address);
const isLinkLocal = (address: string) => /^fe[89ab].:/i.test(address);

/** An address as another machine would write it: with no zone, and IPv4 as itself. */
export function plainAddress(address: string): string {
  return address.replace(/%.*/, '').replace(/^::ffff:(?=\d+\.)/, '');
}

export function formatAddress(host: string, port: number): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** The addresses of the interfaces that are running. */
function ownAddresses(): { name: string; address: string }[] {
  return Object.entries(networkInterfaces()).flatMap(([name, list = []]) =>
    list.map(({ address }) => ({ name, address })),
  );
}

/** The name of this machine's interface with that address. */
export function interfaceOf(address: string): string | undefined {
  return ownAddresses().find((own) => own.address === plainAddress(address))?.name;
}

/** The speed in GB/s of this machine's link with that address, if its driver tells. */
export function linkSpeed(address: string): number | undefined {
  try {
    const megabits = Number(readFileSync(`/sys/class/net/${interfaceOf(address)}/speed`, 'utf8'));
    return megabits > 0 ? megabits / 8000 : undefined;
  } catch {
    return undefined;
  }
}

/** The ways to write a peer's address here. A link-local one needs a zone, which only this side can supply. */
export function withZones(address: string): string[] {
  if (!isLinkLocal(address) || address.includes('%')) return [address];
  const links = new Set(ownAddresses().flatMap((own) => (isLinkLocal(own.address) ? own.name : [])));
  return links.size > 0 ? [...links].map((name) => `${address}%${name}`) : [address];
}

/** Moves to the end a peer's addresses that this machine has too, as with a container bridge: they lead back here. */
export function ownLast(addresses: readonly string[]): readonly string[] {
  if (addresses.length < 2) return addresses;
  const own = new Set(ownAddresses().flatMap(({ address }) => (isLoopback(address) ? [] : address)));
  return [...addresses].sort((a, b) => Number(own.has(a)) - Number(own.has(b)));
}

function admits({ names, exact, exclude }: InterfaceFilter, name: string): boolean {
  return names.some((listed) => (exact ? name === listed : name.startsWith(listed))) !== exclude;
}

/**
 * Where other machines may reach this one, best first. Loopback is among them only if there is nothing else.
 * @param proven Addresses of this machine that have carried the job's traffic, which go first.
 * @throws `InvalidUsage` if the settings leave none.
 */
export function chooseAddresses({ interfaces, family }: NetworkSettings, proven: readonly string[] = []): string[] {
  const all = ownAddresses();
  const allowed = all.filter(
    ({ name, address }) =>
      (!interfaces || admits(interfaces, name)) && (!family || isIPv6(address) === (family === 'AF_INET6')),
  );
  if (allowed.length === 0 && (interfaces || family)) {
    const set = [interfaces && `NCCL_SOCKET_IFNAME=${interfaces.text}`, family && `NCCL_SOCKET_FAMILY=${family}`];
    const have = all.map(({ name, address }) => `${name} ${address}`).join(', ') || 'none';
    const message = `No running interface matches ${set.filter(Boolean).join(' and ')}; this machine has ${have}`;
    throw new CollectiveError('InvalidUsage', message);
  }
  const outward = allowed.filter(({ address }) => !isLoopback(address));
  const cost = ({ name, address }: (typeof all)[number]) =>
    [
      !proven.includes(address),
      INWARD.test(name),
      isLinkLocal(address),
      !name.startsWith('ib'),
      isIPv6(address),
    ].reduce((sum, worse) => sum * 2 + Number(worse), 0);
  const ranked = (outward.length > 0 ? outward : allowed).sort((a, b) => cost(a) - cost(b));
  return [...new Set(ranked.map(({ address }) => address))].slice(0, MAX_ADDRESSES);
}
