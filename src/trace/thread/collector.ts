// A keeper's part: takes in the calls of every rank of an `init`, adds who waited for whom, and passes all that on.
import { EventEmitter, once } from 'node:events';
import type { NetworkSettings } from '../../config/settings.js';
import { microseconds } from '../../engine/timings.js';
import { type Gate, openGate, openLocalGate } from '../../sockets/gate.js';
import type { Wire } from '../../sockets/wire.js';
import { Delays } from './delays.js';
import { type Batch, banner, now, type Outlet } from './events.js';
import { closeOnSilence, gateName, readBatch, type Talk } from './talk.js';

export interface GatePlan {
  readonly secret: string;
  readonly callers: number;
  /** Otherwise it listens on a Unix socket. */
  readonly tcp: { readonly network: NetworkSettings; readonly loopbackOnly: boolean } | undefined;
}

export class Collector implements Outlet {
  /** The ranks that are sending to it. */
  readonly callers = new Map<Wire<Talk>, number>();
  readonly #outlet: Outlet;
  readonly #delays = new Delays();
  readonly #events = new EventEmitter();
  #gate: Gate | undefined;

  constructor(outlet: Outlet) {
    this.#outlet = outlet;
  }

  get offset(): number {
    return this.#outlet.offset;
  }

  deliver({ text, spans }: Batch): void {
    this.#outlet.deliver({ text: text + this.#delays.match(spans), spans: [] });
  }

  /** Resolves with the port. */
  async listen({ tcp, ...guard }: GatePlan, heartbeatTimeout: number): Promise<number> {
    const serve = (wire: Wire<Talk>) => void this.#serve(wire, heartbeatTimeout);
    this.#gate = await (tcp
      ? openGate({ ...guard, ...tcp }, serve)
      : openLocalGate(gateName(guard.secret), guard, serve));
    return this.#gate?.port ?? 0;
  }

  /** Resolves once every rank that sends to it has finished. */
  async close(): Promise<void> {
    while (this.callers.size > 0) await once(this.#events, 'left');
    this.#gate?.close();
  }

  async #serve(wire: Wire<Talk>, heartbeatTimeout: number): Promise<void> {
    closeOnSilence(wire, heartbeatTimeout);
    try {
      for (let talk: Talk = {}; !talk.done; wire.send({ time: microseconds() + this.offset })) {
        talk = await wire.receive();
        if (talk.rank !== undefined) this.callers.set(wire, talk.rank);
        if (talk.batch) this.deliver(await readBatch(wire, talk.batch));
      }
    } catch {
      const text = `rank ${this.callers.get(wire)} was lost, and its last calls may be missing`;
      if (this.callers.has(wire)) this.deliver({ text: banner(now(this), text), spans: [] });
    }
    wire.socket.destroySoon();
    this.callers.delete(wire);
    this.#events.emit('left');
  }
}
