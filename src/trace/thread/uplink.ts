// A rank's connection to a keeper, and how far that one's clock is from its own.
import { microseconds } from '../../engine/timings.js';
import type { Contact } from '../../network/notices.js';
import { reach, reachLocal } from '../../sockets/reach.js';
import type { Wire } from '../../sockets/wire.js';
import type { Batch } from './events.js';
import { closeOnSilence, gateName, sendBatch, type Talk } from './talk.js';

export interface Keeper {
  readonly rank: number;
  readonly secret: string;
  /** Otherwise it listens on a Unix socket. */
  readonly tcp: Contact | undefined;
}

const CONNECT_MS = 30_000;
const FIRST_PINGS = 16;

export class Uplink {
  offset = 0;
  readonly #wire: Wire<Talk>;

  private constructor(wire: Wire<Talk>) {
    this.#wire = wire;
  }

  static async open({ secret, tcp }: Keeper, rank: number, heartbeatTimeout: number): Promise<Uplink> {
    const signal = AbortSignal.timeout(CONNECT_MS);
    const wire = await (tcp
      ? reach<Talk>({ ...tcp, secret, signal })
      : reachLocal<Talk>(gateName(secret), secret, signal));
    closeOnSilence(wire, heartbeatTimeout);
    const uplink = new Uplink(wire);
    let [low, high] = [-Infinity, Infinity];
    for (let ping = 0; ping < FIRST_PINGS; ping++) {
      const bounds = await uplink.#exchange(() => wire.send({ rank }));
      [low, high] = [Math.max(low, bounds[0]), Math.min(high, bounds[1])];
    }
    // Clocks that may be the same are taken to be, which on one machine is exact.
    uplink.offset = low <= 0 && high >= 0 ? 0 : (low + high) / 2;
    return uplink;
  }

  get isBroken(): boolean {
    return this.#wire.socket.destroyed;
  }

  /** These reject if the keeper has gone. One may be under way at a time. */
  async send(batch: Batch): Promise<void> {
    await this.#exchange(() => sendBatch(this.#wire, batch));
  }

  async ping(): Promise<void> {
    await this.#exchange(() => this.#wire.send({}));
  }

  async close(): Promise<void> {
    await this.#exchange(() => this.#wire.send({ done: true })).catch(() => {});
    this.#wire.socket.destroy();
  }

  /** The keeper read its clock between question and answer. That bounds the offset, which so follows any drift. */
  async #exchange(ask: () => void): Promise<[low: number, high: number]> {
    const asked = microseconds();
    ask();
    const { time = 0 } = await this.#wire.receive();
    const [low, high] = [time - microseconds(), time - asked];
    this.offset = Math.min(Math.max(this.offset, low), high);
    return [low, high];
  }
}
