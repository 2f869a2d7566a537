import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type ListenOptions, type Server } from 'node:net';
import type { NetworkSettings } from '../config/network.js';
import { CollectiveError } from '../errors/collective-error.js';
import { runtime } from '../os/runtime.js';
import { Guard, type GuardOptions } from './guard.js';
import { LOOPBACK } from './interfaces.js';
import type { Wire } from './wire.js';

/** The kernel lowers it to `net.core.somaxconn`. */
const BACKLOG = 65_535;
/** All of a sockaddr_un's path. Bun keeps one byte for a terminator. */
const SOCKET_PATH_BYTES = runtime === 'bun' ? 107 : 108;
/** What binding says on a machine without that family. */
const NO_FAMILY = ['EAFNOSUPPORT', 'EADDRNOTAVAIL', 'EPROTONOSUPPORT'];
/** How often to let the kernel choose a port, which may be taken in the other family. */
const FREE_PORT_TRIES = 16;

interface GateOptions extends GuardOptions {
  readonly network: NetworkSettings;
  /** Listens on 127.0.0.1 and ::1, and nowhere that another machine can reach. */
  readonly loopbackOnly: boolean;
  /** The ports to try in turn, in place of those of `network`. */
  readonly ports?: readonly number[];
}

/** A listener that lets through only those who prove the secret. */
export interface Gate {
  readonly port: number;
  /** Lets the thread exit while the gate is open. */
  unref(): void;
  /** Stops listening and drops the connections that are unproven. */
  close(): void;
}

/** The address of a Unix socket that only this machine, and on it only this network namespace, can reach. */
export function socketPath(name: string): string {
  // An abstract name leaves no file behind. Node 20 pads a shorter one with zeros, and later releases do not.
  return `\0tsccl-${name}`.padEnd(SOCKET_PATH_BYTES, '-');
}

async function listen<M>(guard: Guard<M>, where: ListenOptions): Promise<Server> {
  const server = createServer({ noDelay: true }, (socket) => guard.examine(socket));
  await once(server.listen({ ...where, exclusive: true, backlog: BACKLOG }), 'listening');
  // A connection that cannot be accepted is made again by its caller.
  return server.on('error', () => {});
}

function gateOf<M>(guard: Guard<M>, servers: Server[], port: number): Gate {
  return {
    port,
    unref() {
      for (const server of servers) server.unref();
    },
    close() {
      for (const server of servers) server.close();
      guard.close();
    },
  };
}

/** Listens on one port in every family that the machine has. */
async function listenOn<M>(guard: Guard<M>, wanted: number, loopbackOnly: boolean): Promise<Gate> {
  const servers: Server[] = [];
  let port = wanted;
  for (const host of loopbackOnly ? LOOPBACK : ['::', '0.0.0.0']) {
    try {
      servers.push(await listen(guard, { host, port }));
      port = (servers[0].address() as AddressInfo).port;
      // `::` takes IPv4 too.
      if (!loopbackOnly) break;
    } catch (error) {
      if (NO_FAMILY.includes((error as NodeJS.ErrnoException).code as string)) continue;
      for (const server of servers) server.close();
      throw error;
    }
  }
  if (servers.length === 0) throw new Error('no network interface is up, not even loopback');
  return gateOf(guard, servers, port);
}

/** Every port of a range, from a random start so that ranks seldom try the same. */
function portsOf({ ports }: NetworkSettings): number[] {
  if (!ports) return new Array(FREE_PORT_TRIES).fill(0);
  const count = ports.last - ports.first + 1;
  const start = randomInt(count);
  return Array.from({ length: count }, (_, index) => ports.first + ((start + index) % count));
}

/**
 * Listens on TCP. A caller that tries several addresses may prove itself twice, and then closes one wire unused.
 * @throws `SystemError` if no port is free.
 */
export async function openGate<M>(options: GateOptions, onProven: (wire: Wire<M>) => void): Promise<Gate> {
  const { network, loopbackOnly, ports } = options;
  const guard = new Guard(options, onProven);
  let cause: NodeJS.ErrnoException | undefined;
  for (const port of ports ?? portsOf(network)) {
    try {
      return await listenOn(guard, port, loopbackOnly);
    } catch (error) {
      cause = error as NodeJS.ErrnoException;
      if (cause.code !== 'EADDRINUSE') break;
    }
  }
  const range = network.ports && `any port of TSCCL_PORT_RANGE (${network.ports.first}-${network.ports.last})`;
  const where = ports ? `port ${ports.join(' or ')}` : (range ?? 'any port');
  const advice = cause?.code === 'EADDRINUSE' ? '; free a port, or choose others' : '';
  throw new CollectiveError('SystemError', `Cannot listen on ${where}: ${cause?.message}${advice}`, { cause });
}

/** Listens on a Unix socket. Gives nothing if the name is taken. */
export async function openLocalGate<M>(
  name: string,
  options: GuardOptions,
  onProven: (wire: Wire<M>) => void,
): Promise<Gate | undefined> {
  const guard = new Guard(options, onProven);
  try {
    return gateOf(guard, [await listen(guard, { path: socketPath(name) })], 0);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (code === 'EADDRINUSE') return undefined;
    throw new CollectiveError('SystemError', `Cannot listen on a Unix socket: ${message}`, { cause });
  }
}
