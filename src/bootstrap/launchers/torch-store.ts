// A client of PyTorch's TCPStore. A request is a code and its arguments; a string is a 64-bit length and bytes.
import { once } from 'node:events';
import { connect } from 'node:net';
import type { HostAndPort } from '../../config/network.js';
import { CollectiveError } from '../../errors/collective-error.js';
import { formatAddress } from '../../sockets/interfaces.js';
import { Wire } from '../../sockets/wire.js';
import { formatRoute, parseRoute, type Route } from '../route.js';

const VALIDATE = Buffer.from([0, 0xce, 0xf7, 0x85, 0x3c]);
const SET = Buffer.of(1);
const GET = Buffer.of(3);
const WAIT = Buffer.of(6);
const MAX_VALUE_BYTES = 8192;

const length = (count: number) => Buffer.from(BigUint64Array.of(BigInt(count)).buffer);
const string = (text: string) => Buffer.concat([length(Buffer.byteLength(text)), Buffer.from(text)]);

/** Sends `first`, waits until the key has a value, and reads it. */
async function visit(store: HostAndPort, first: Buffer[], key: string, signal: AbortSignal): Promise<Route> {
  signal.throwIfAborted();
  const wire = new Wire(connect({ ...store, noDelay: true, autoSelectFamily: true }));
  const hangUp = () => wire.socket.destroy(new Error('no answer'));
  signal.addEventListener('abort', hangUp);
  try {
    await once(wire.socket, 'connect');
    wire.write(Buffer.concat([VALIDATE, ...first, WAIT, length(1), string(key)]));
    if ((await wire.read(1))[0] !== 0) throw new Error('it does not answer as a TCPStore does');
    wire.write(Buffer.concat([GET, string(key)]));
    const bytes = (await wire.read(8)).readBigUInt64LE();
    const route = bytes <= MAX_VALUE_BYTES && parseRoute((await wire.read(Number(bytes))).toString());
    if (!route) throw new Error("it does not hold rank 0's address");
    return route;
  } catch (cause) {
    const { message, code } = cause as NodeJS.ErrnoException;
    const where = formatAddress(store.host, store.port);
    throw new CollectiveError('SystemError', `torchrun's store at ${where} cannot be used: ${message || code}`, {
      cause,
    });
  } finally {
    signal.removeEventListener('abort', hangUp);
    wire.socket.destroy();
  }
}

/** Resolves once the store has it. */
export async function postRoute(store: HostAndPort, key: string, route: Route, signal: AbortSignal): Promise<void> {
  await visit(store, [SET, string(key), string(formatRoute(route))], key, signal);
}

/** Waits until there is one. */
export function readRoute(store: HostAndPort, key: string, signal: AbortSignal): Promise<Route> {
  return visit(store, [], key, signal);
}
