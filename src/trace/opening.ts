// How the ranks of an `init` agree on where their calls go. A few of those that can write the file are its keepers.
// Every rank sends its calls to the first keeper that is still there, which so sees who waited for whom.
import { resolve } from 'node:path';
import { BOOT, type Settings } from '../config/settings.js';
import type { Contact } from '../network/notices.js';
import { isLoopback } from '../sockets/interfaces.js';
import { ask, tell } from './channel.js';
import { Access } from './thread/access.js';
import { Trace } from './trace.js';

const MAX_KEEPERS = 4;

interface Gathering {
  readonly rank: number;
  /** Differs for every `init`. */
  readonly secret: string;
  /** If the job has several nodes: how this rank reaches each other, and where it can be reached. */
  readonly network?: { readonly contacts: readonly Contact[]; readonly addresses: readonly string[] };
  allGather<T>(value: T): Promise<T[]>;
  /** Gives up on a step when the `init` does. */
  within<T>(step: Promise<T>): Promise<T>;
}

const machineOf = ({ hostId }: Settings) => `${hostId} ${BOOT}`;

/** For ranks that are all in this thread. */
export async function traceAlone(settings: Settings, ranks: number): Promise<Trace | undefined> {
  if (settings.trace === undefined) return undefined;
  const path = resolve(settings.trace);
  await ask('lead', path, machineOf(settings));
  const trace = new Trace(ranks);
  await ask('openRoute', trace.id, path, 0);
  await ask('connect', trace.id, [], Infinity).catch((error) => {
    tell('closeRoute', trace.id);
    throw error;
  });
  return trace;
}

export async function traceTogether(settings: Settings, gathering: Gathering): Promise<Trace | undefined> {
  if (settings.trace === undefined) return undefined;
  const { rank, secret, network, allGather, within } = gathering;
  const path = resolve(settings.trace);
  const machine = machineOf(settings);
  // After an earlier `init` the file is where that left it, whoever is rank 0 now.
  const accesses = await allGather(await within(ask('access', path)));
  const leader = accesses.indexOf(accesses.reduce((best, access) => Math.max(best, access), Access.None));
  const home = (await allGather(rank === leader ? await within(ask('lead', path, machine)) : null))[leader];
  const writes = await allGather(rank === leader || (await within(ask('follow', path, machine, home))));
  const keepers = [leader, ...[...writes.keys()].filter((other) => writes[other] && other !== leader)];
  keepers.splice(MAX_KEEPERS);

  const trace = new Trace();
  try {
    await within(ask('openRoute', trace.id, path, rank));
    const tcp = network && { network: settings.network, loopbackOnly: network.addresses.every(isLoopback) };
    const gate = { secret: `${secret} trace ${rank}`, callers: writes.length, tcp };
    const { heartbeatTimeout } = settings;
    const listening = keepers.includes(rank) ? within(ask('listen', trace.id, gate, heartbeatTimeout)) : null;
    const ports = await allGather(await listening);
    const contacts = keepers.map((keeper) => ({
      rank: keeper,
      secret: `${secret} trace ${keeper}`,
      tcp: network && { addresses: network.contacts[keeper].addresses, port: ports[keeper] as number },
    }));
    await within(ask('connect', trace.id, contacts, heartbeatTimeout));
    return trace;
  } catch (error) {
    trace.close();
    throw error;
  }
}
