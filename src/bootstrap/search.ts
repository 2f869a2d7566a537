import { CollectiveError } from '../errors/collective-error.js';
import { formatAddress } from '../sockets/interfaces.js';
import { ReachError, reach, reachLocal } from '../sockets/reach.js';
import type { Wire } from '../sockets/wire.js';
import { attempts } from './attempts.js';
import { keeperOf } from './door.js';
import { errorOf, helloOf, type Meeting, type Message } from './message.js';
import { isHome, type Route } from './route.js';

/** The shortest and the longest pause between attempts over the network. */
const RETRY_MS = [10, 500];

/** One try at a gate. */
type Way = (signal: AbortSignal) => Promise<Wire<Message>>;

/** One rank's search for its hub, which may come later and be anywhere that the job's id allows. */
export class Search {
  readonly #meeting: Meeting;
  readonly #signal: AbortSignal;
  /** What last happened on each way over the network. */
  readonly #tried = new Map<string, string>();
  /** The wire on which this rank has said hello and awaits the answer. The hub may count it in already. */
  greeting: Wire<Message> | undefined;

  constructor(meeting: Meeting, signal: AbortSignal) {
    this.#meeting = meeting;
    this.#signal = signal;
  }

  /** For a message that says why the hub was not found. Empty if the network has no part in that. */
  get account(): string {
    if (this.#tried.size === 0) return '';
    const advice = 'If rank 0 is running, choose its address with NCCL_SOCKET_IFNAME or NCCL_COMM_ID';
    return `. Tried ${[...this.#tried.values()].join(', ')}. ${advice}, and ports that are open with TSCCL_PORT_RANGE`;
  }

  /** A wire to the hub, which has admitted this rank. */
  async hub(): Promise<Wire<Message>> {
    for await (const _ of attempts(this.#signal)) {
      const first = await this.#greet(await this.#any(this.#ways()));
      const { redirect } = first;
      const wire = redirect && (await this.#waysTo(redirect)[0](this.#signal).catch(() => undefined));
      const { admitted } = wire ? await this.#greet(wire) : first;
      if (admitted) return admitted;
    }
    throw this.#signal.reason;
  }

  /** A wire to the door of another machine. */
  doorOf(route: Route): Promise<Wire<Message>> {
    return this.#any(this.#waysTo(route));
  }

  /** The way to the door that an id names, on the machine that made the id. */
  readonly keeper: Way = (signal) => reachLocal(keeperOf(this.#meeting.id.secret), this.#meeting.id.secret, signal);

  readonly #local: Way = (signal) => reachLocal(this.#meeting.id.place, this.#meeting.id.secret, signal);

  #ways(): Way[] {
    const { route, lookUp } = this.#meeting.id;
    if (lookUp) return [async (signal) => this.#waysTo(await this.#noting('store', lookUp(signal), signal))[0](signal)];
    if (!route || this.#meeting.rank === 0) return [this.#local];
    // Rank 0 may be on this machine, and then the ranks need no door.
    return route.roaming
      ? [this.#local, ...(isHome(route) ? [this.keeper] : this.#waysTo(route))]
      : this.#waysTo(route);
  }

  #waysTo(route: Route): Way[] {
    if (isHome(route)) return [this.#local];
    const { addresses, ports } = route;
    return ports.map((port) => (signal) => {
      const name = addresses.map((address) => `${formatAddress(address, port)} (no answer)`).join(', ');
      if (!this.#tried.has(name)) this.#tried.set(name, name);
      return this.#noting(name, reach({ addresses, port, secret: this.#meeting.id.secret, signal }), signal);
    });
  }

  async #noting<T>(name: string, attempt: Promise<T>, signal: AbortSignal): Promise<T> {
    try {
      const result = await attempt;
      this.#tried.delete(name);
      return result;
    } catch (error) {
      if (!signal.aborted) this.#tried.set(name, (error as Error).message);
      throw error;
    }
  }

  /** Keeps trying every way, each at its own pace, until one leads to a gate of this job. */
  async #any(ways: Way[]): Promise<Wire<Message>> {
    const stops = ways.map(() => new AbortController());
    const stop = () => {
      for (const each of stops) each.abort();
    };
    let found: Wire<Message> | undefined;
    const follow = async (way: Way, index: number) => {
      const { signal } = stops[index];
      const isLocal = way === this.#local;
      for await (const _ of attempts(signal, ...(isLocal ? [] : RETRY_MS))) {
        try {
          const wire = await way(signal);
          if (found) wire.socket.destroy();
          found ??= wire;
          return;
        } catch (error) {
          // Of several ports, another job may have one.
          if (!(error instanceof ReachError && error.denied && (isLocal || ways.length === 1))) continue;
          const advice = 'give every rank the same id, or the same TSCCL_SECRET, and each job its own port';
          throw new CollectiveError('InvalidUsage', `Rank 0 is not of this job at ${error.message}; ${advice}`);
        }
      }
    };
    this.#signal.addEventListener('abort', stop);
    try {
      await Promise.race(ways.map(follow));
    } finally {
      this.#signal.removeEventListener('abort', stop);
      stop();
    }
    if (!found) throw this.#signal.reason;
    this.#tried.clear();
    return found;
  }

  /** Says who this rank is, and waits for the answer. A door that closes first gives none. */
  async #greet(wire: Wire<Message>): Promise<{ admitted?: Wire<Message>; redirect?: Route }> {
    const leave = () => wire.socket.destroySoon();
    this.#signal.addEventListener('abort', leave);
    if (this.#signal.aborted) leave();
    else wire.send({ hello: helloOf(this.#meeting) });
    this.greeting = wire;
    const { welcome, redirect, error } = await wire.receive().catch((): Message => ({}));
    this.#signal.removeEventListener('abort', leave);
    if (welcome) return { admitted: wire };
    this.greeting = undefined;
    leave();
    if (error) throw errorOf(error);
    return { redirect };
  }
}
