// Which rank opens a job's door, and where.
import { setTimeout as delay } from 'node:timers/promises';
import { CollectiveError } from '../errors/collective-error.js';
import { Subsystem } from '../log/logger.js';
import { type Gate, openGate, openLocalGate } from '../sockets/gate.js';
import { chooseAddresses, isLoopback, plainAddress } from '../sockets/interfaces.js';
import type { Wire } from '../sockets/wire.js';
import { attempts } from './attempts.js';
import { Door, keeperOf } from './door.js';
import type { Hub } from './hub.js';
import { helloOf, type Meeting, type Message } from './message.js';
import { isHome, type Route, thisMachine } from './route.js';
import { Search } from './search.js';
import type { Surroundings } from './seat.js';

/** How long ranks wait before they open the door of an id. Most jobs of one machine have formed by then. */
const RANK_0_WAITS_MS = 100;
const OTHERS_WAIT_MS = 300;
const RETRY_MS = [20, 500];

type OnProven = (wire: Wire<Message>) => void;
/** Whom a door is for. */
type Guests = Pick<Meeting, 'id' | 'size'>;

async function listen(guests: Guests, at: Partial<Route>, { network, log }: Surroundings, onProven: OnProven) {
  const loopbackOnly = at.addresses?.every(isLoopback) ?? false;
  const gate = await openGate(
    {
      secret: guests.id.secret,
      callers: guests.size,
      network,
      loopbackOnly,
      ports: at.ports,
      log: (text) => log?.warn(text),
    },
    onProven,
  );
  const where = loopbackOnly ? 'loopback' : 'every interface';
  log?.info(Subsystem.BOOTSTRAP | Subsystem.NET, `Bootstrap: listening on port ${gate.port} of ${where}`);
  return gate;
}

/** The door on any port, or on those of `at`. A thread has one such for a job, and later users find it open. */
function ownDoor(guests: Guests, at: Partial<Route>, surroundings: Surroundings, until?: AbortSignal) {
  return Door.use(
    `own ${guests.id.secret}`,
    async (onProven) => [await listen(guests, at, surroundings, onProven)],
    until,
  );
}

/** Opens a door for as long as this thread lives, since its launcher can tell the others of only one. */
export async function openForGood(guests: Guests, surroundings: Surroundings): Promise<Route> {
  const addresses = chooseAddresses(surroundings.network);
  const { port } = await ownDoor(guests, { addresses }, surroundings);
  surroundings.log?.info(Subsystem.BOOTSTRAP | Subsystem.NET, `Bootstrap: offering ${addresses.join(', ')}`);
  return { addresses, ports: [port], machine: thisMachine() };
}

/** Opens the door that an id names, on the machine that made it. Gives nothing if another rank has. */
async function keepDoor(guests: Guests, route: Route, surroundings: Surroundings, until: AbortSignal) {
  const { secret } = guests.id;
  const open = async (onProven: OnProven): Promise<Gate[]> => {
    const local = await openLocalGate(keeperOf(secret), { secret }, onProven);
    if (!local) throw new Error('Another rank keeps the door');
    try {
      return [await listen(guests, route, surroundings, onProven), local];
    } catch (error) {
      local.close();
      throw error;
    }
  };
  const kept = await Door.use(`id ${secret}`, open, until).catch((error) => {
    // The job may well be on one machine, and need no door.
    if (error instanceof CollectiveError) surroundings.log?.warn(error.message);
  });
  return kept?.door;
}

/** Tells the door that an id names where the hub is, and stays until that door or the hub needs it no more. */
async function announce(meeting: Meeting, route: Route, hub: Hub, surroundings: Surroundings): Promise<void> {
  const { place } = meeting.id;
  const { admitting } = hub;
  const search = new Search(meeting, admitting);
  // On the door's own machine it tries once, since it takes over if the keeper has left.
  const wire = await (isHome(route) ? search.keeper(admitting) : search.doorOf(route)).catch(() => undefined);
  if (!wire) return;
  const leave = () => wire.socket.destroy();
  admitting.addEventListener('abort', leave);
  try {
    const addresses = chooseAddresses(surroundings.network, [plainAddress(wire.socket.localAddress ?? '')]);
    const { door, port } = await ownDoor(meeting, {}, surroundings, admitting);
    door.leadTo(place, hub);
    if (admitting.aborted) return;
    wire.send({ hello: { ...helloOf(meeting), route: { addresses, ports: [port], machine: thisMachine() } } });
    const error = (await wire.receive().catch(() => undefined))?.error;
    if (error) hub.fail(error);
  } finally {
    admitting.removeEventListener('abort', leave);
    leave();
  }
}

/**
 * Does this rank's part in letting those of other machines find the hub, until `until` aborts.
 * @param hub Rank 0's.
 */
export async function openEntrance(
  meeting: Meeting,
  hub: Hub | undefined,
  surroundings: Surroundings,
  until: AbortSignal,
): Promise<void> {
  const { place } = meeting.id;
  const route = meeting.id.route as Route;
  if (!route.roaming) {
    if (hub) (await ownDoor(meeting, route, surroundings, until)).door.leadTo(place, hub);
    return;
  }
  const home = isHome(route);
  if (!home && !hub) return;
  await delay(hub ? RANK_0_WAITS_MS : OTHERS_WAIT_MS, undefined, { signal: until }).catch(() => {});
  for await (const _ of attempts(until, ...RETRY_MS)) {
    const door = home && (await keepDoor(meeting, route, surroundings, until));
    if (door) return hub && door.leadTo(place, hub);
    if (hub) await announce(meeting, route, hub, surroundings);
  }
}
