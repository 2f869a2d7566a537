// The way from the ranks of one `init` in this thread to the file: through the first keeper that is still there.
import { Collector, type GatePlan } from './collector.js';
import type { Destination } from './destination.js';
import { type Batch, type Outlet, warn } from './events.js';
import { type Keeper, Uplink } from './uplink.js';

/** With this much text waiting for a keeper that is slow or stopped, calls are dropped. A full ring makes less. */
const MAX_BACKLOG_BYTES = 16 * 2 ** 20;
const PING_MS = 500;

export class Route implements Outlet {
  readonly id: number;
  readonly rank: number;
  /** Resolves once it has been released by all, and all that it had is in the file. */
  readonly closed: Promise<void>;
  readonly #destination: Destination;
  readonly #queue: Batch[] = [];
  #backlog = 0;
  #keepers: Keeper[] = [];
  #heartbeatTimeout = Infinity;
  #uplink: Uplink | undefined;
  #collector: Collector | undefined;
  /** The older route through which its collector writes. */
  #through: Route | undefined;
  /** Once its batches go to another file: the sources that this knows of. */
  #recapped: WeakSet<object> | undefined;
  #lastOffset = 0;
  #pingedAt = 0;
  /** One thing is done at a time, in order. */
  #work: Promise<unknown> = Promise.resolve();
  #busy = false;
  #holds = 1;
  #onReleased = (): void => {};

  constructor(id: number, rank: number, destination: Destination) {
    this.id = id;
    this.rank = rank;
    this.#destination = destination;
    this.closed = new Promise<void>((resolve) => {
      this.#onReleased = resolve;
    }).then(() => this.#close());
  }

  get offset(): number {
    return (this.#uplink ?? this.#collector)?.offset ?? this.#lastOffset;
  }

  get isCongested(): boolean {
    return this.#backlog > MAX_BACKLOG_BYTES || this.#through?.isCongested === true;
  }

  get hasUnsent(): boolean {
    return this.#queue.length > 0;
  }

  /** The ranks for which it is the keeper. */
  get callers(): number[] {
    return [...(this.#collector?.callers.values() ?? [])];
  }

  listen(plan: GatePlan, heartbeatTimeout: number): Promise<number> {
    return this.#ownCollector().listen(plan, heartbeatTimeout);
  }

  /** With no keepers, it is its own. */
  connect(keepers: readonly Keeper[], heartbeatTimeout: number): Promise<void> {
    this.#keepers = [...keepers];
    this.#heartbeatTimeout = heartbeatTimeout;
    return this.#inTurn(() => this.#tryNextKeeper());
  }

  deliver(batch: Batch): void {
    if (!this.#uplink && !this.hasUnsent && this.#collector) return this.#collect(batch);
    this.#queue.push(batch);
    this.#backlog += batch.text.length;
    this.tend();
  }

  /** Sends what is waiting, keeps the clocks together, and finds another keeper if this one has gone. */
  tend(): void {
    const due = this.#uplink && (this.#uplink.isBroken || performance.now() - this.#pingedAt > PING_MS);
    if (this.#busy || !(due || this.hasUnsent)) return;
    this.#busy = true;
    void this.#inTurn(async () => {
      await this.#send();
      this.#busy = false;
      this.tend();
    });
  }

  release(): void {
    if (--this.#holds > 0) return;
    this.#destination.routes.delete(this);
    this.#onReleased();
  }

  #inTurn<T>(step: () => Promise<T>): Promise<T> {
    const result = this.#work.then(step);
    this.#work = result.catch(() => {});
    return result;
  }

  #collect({ text, spans, recap }: Batch): void {
    const isNew = recap && this.#recapped?.has(recap.source) === false;
    if (isNew) this.#recapped?.add(recap.source);
    this.#collector?.deliver({ text: isNew ? recap.text + text : text, spans });
  }

  /** A batch stays in the queue until a keeper has taken it. */
  async #send(): Promise<void> {
    const [batch] = this.#queue;
    try {
      if (!batch) {
        this.#pingedAt = performance.now();
        return await this.#uplink?.ping();
      }
      if (this.#uplink) await this.#uplink.send(batch);
      else this.#collect(batch);
      this.#queue.shift();
      this.#backlog -= batch.text.length;
    } catch {
      await this.#failOver();
    }
  }

  async #failOver(): Promise<void> {
    for (;;) {
      const isLast = this.#keepers.length === 0;
      try {
        return await this.#tryNextKeeper();
      } catch (error) {
        if (isLast) return warn(`the rest of rank ${this.rank}'s calls are left out: ${(error as Error).message}`);
      }
    }
  }

  async #tryNextKeeper(): Promise<void> {
    const keeper = this.#keepers.shift();
    if (keeper && keeper.rank !== this.rank) {
      this.#uplink = await Uplink.open(keeper, this.rank, this.#heartbeatTimeout).catch((error: Error) => {
        throw new Error(`Rank ${this.rank} cannot send its TSCCL_TRACE to rank ${keeper.rank}: ${error.message}`);
      });
      if (this.#holds > 0) this.#destination.routes.add(this);
      return;
    }
    this.#lastOffset = this.offset;
    this.#destination.routes.delete(this);
    this.#uplink = undefined;
    this.#ownCollector();
  }

  #ownCollector(): Collector {
    if (this.#collector) return this.#collector;
    const outlet = this.#destination.outletFor(this);
    if (outlet instanceof Route) {
      this.#through = outlet;
      outlet.#holds++;
    }
    this.#collector = new Collector(outlet ?? this.#destination.sideFile(this.#lastOffset));
    if (!outlet) this.#recapped = new WeakSet();
    return this.#collector;
  }

  async #close(): Promise<void> {
    await this.#inTurn(async () => {
      while (this.hasUnsent) await this.#send();
      await this.#uplink?.close();
      this.#uplink = undefined;
    });
    await this.#collector?.close();
    this.#through?.release();
  }
}
