import type { Gate } from '../sockets/gate.js';
import type { Wire } from '../sockets/wire.js';
import type { Hub } from './hub.js';
import { type Hello, type Message, rivalry } from './message.js';
import { digest } from './route.js';

/** The Unix socket of the door that an id names. Whoever gets it opens that door. */
export const keeperOf = (secret: string) => `door-${digest(secret, 'door')}`;

interface Caller {
  readonly wire: Wire<Message>;
  readonly hello: Hello;
}

/** Opens the gates of a door, which is on the port of the first. */
type Opener = (onProven: (wire: Wire<Message>) => void) => Promise<Gate[]>;

/** This thread's doors, by name. */
const doors = new Map<string, Door>();

/**
 * Where ranks of other machines come in. All of a job's meetings share it: a rank names one, and waits until its hub
 * is here or has said where else it is.
 */
export class Door {
  readonly #name: string;
  readonly #gates: Promise<Gate[]>;
  readonly #hubs = new Map<string, Hub>();
  /** For each meeting whose hub is elsewhere, its rank 0, for as long as that stays connected. */
  readonly #signposts = new Map<string, Caller>();
  /** Every wire that no hub has taken, and what it has said. */
  readonly #waiting = new Map<Wire<Message>, Hello | undefined>();
  #users = 0;

  private constructor(name: string, open: Opener) {
    this.#name = name;
    this.#gates = open((wire) => this.#greet(wire));
  }

  /** The door with this name, opened if need be. It stays open until `until` aborts, but keeps no thread alive. */
  static async use(name: string, open: Opener, until?: AbortSignal): Promise<{ door: Door; port: number }> {
    const door = doors.get(name) ?? new Door(name, open);
    doors.set(name, door);
    door.#users++;
    const gates = await door.#gates.catch((error) => {
      door.#close([]);
      throw error;
    });
    for (const gate of gates) gate.unref();
    if (until?.aborted) door.#release(gates);
    until?.addEventListener('abort', () => door.#release(gates));
    return { door, port: gates[0].port };
  }

  /** Passes on those who come for this meeting, for as long as its hub admits any. */
  leadTo(place: string, hub: Hub): void {
    if (hub.admitting.aborted) return;
    this.#hubs.set(place, hub);
    hub.admitting.addEventListener('abort', () => this.#hubs.delete(place));
    this.#directAll();
  }

  #release(gates: Gate[]): void {
    if (--this.#users === 0) this.#close(gates);
  }

  #close(gates: Gate[]): void {
    if (doors.get(this.#name) === this) doors.delete(this.#name);
    for (const gate of gates) gate.close();
    for (const { socket } of this.#waiting.keys()) socket.destroySoon();
  }

  async #greet(wire: Wire<Message>): Promise<void> {
    const socket = wire.socket.unref();
    this.#waiting.set(wire, undefined);
    socket.on('close', () => this.#waiting.delete(wire));
    const hello = (await wire.receive().catch(() => undefined))?.hello;
    if (!hello || socket.destroyed) return void socket.destroy();
    this.#waiting.set(wire, hello);
    const { place, route } = hello;
    if (!route || this.#hubs.has(place)) return this.#direct({ wire, hello });

    const rival = this.#signposts.get(place);
    // The same process comes again when the id is used again.
    if (rival && rival.hello.who !== hello.who) {
      for (const claimant of [rival.wire, wire]) claimant.send({ error: rivalry(rival.hello, hello) });
      return;
    }
    this.#signposts.set(place, { wire, hello });
    socket.on('close', () => this.#signposts.get(place)?.wire === wire && this.#signposts.delete(place));
    this.#directAll();
  }

  #directAll(): void {
    for (const [wire, hello] of this.#waiting) if (hello && !hello.route) this.#direct({ wire, hello });
  }

  #direct({ wire, hello }: Caller): void {
    const hub = this.#hubs.get(hello.place);
    const redirect = this.#signposts.get(hello.place)?.hello.route;
    if (!hub && !redirect) return;
    this.#waiting.delete(wire);
    if (hub) {
      wire.socket.ref();
      return void hub.serve(wire, hello);
    }
    wire.send({ redirect });
    wire.socket.destroySoon();
  }
}
