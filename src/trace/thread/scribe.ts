import { setTimeout as delay } from 'node:timers/promises';
import { microseconds } from '../../engine/timings.js';
import { Entry, RING_ENTRIES, readRing } from '../../engine/trace-ring.js';
import { formatRanks } from '../../errors/ranks.js';
import { views } from '../../memory/window.js';
import type { Wait } from '../../transports/waits.js';
import type { Access } from './access.js';
import type { GatePlan } from './collector.js';
import { Destination, type Home } from './destination.js';
import { banner, now, warn } from './events.js';
import { Route } from './route.js';
import { type Identity, Timeline } from './timeline.js';
import type { Keeper } from './uplink.js';

const { f64 } = views;

const TICK_MS = 25;
/** So many entries make a batch. Between two, this thread sees to its sockets. */
const BATCH = 1024;
/** A call that has waited this long gets a marker that says for whom. */
const LONG_WAIT_MS = 1000;
/** At exit: how long its own calls get to reach a keeper, and when it says why it is still there. */
const FLUSH_MS = 5000;

/** Empties one thread's ring into its traces. Its public methods are what the calling thread can ask for. */
export class Scribe {
  readonly #ring: number;
  readonly #onEnded: () => void;
  readonly #destinations = new Map<string, Destination>();
  readonly #routes = new Map<number, Route>();
  readonly #timelines = new Map<number, Timeline>();
  /** What the calling thread is waiting for, and the words of the waits that have their marker. */
  #waits: readonly Wait[] = [];
  #marked = new Set<string>();
  #ticking = false;

  constructor(ring: number, onEnded: () => void) {
    this.#ring = ring;
    this.#onEnded = onEnded;
  }

  access(path: string): Access {
    return this.#destination(path).access;
  }

  lead(path: string, machine: string): Home | null {
    return this.#destination(path).lead(machine);
  }

  follow(path: string, machine: string, home: Home | null): boolean {
    return this.#destination(path).follow(machine, home);
  }

  openRoute(id: number, path: string, rank: number): void {
    const route = new Route(id, rank, this.#destination(path));
    this.#routes.set(id, route);
    void route.closed.then(() => this.#routes.delete(id));
    if (!this.#ticking) this.#tick();
  }

  listen(id: number, plan: GatePlan, heartbeatTimeout: number): Promise<number> {
    return this.#route(id).listen(plan, heartbeatTimeout);
  }

  connect(id: number, keepers: readonly Keeper[], heartbeatTimeout: number): Promise<void> {
    return this.#route(id).connect(keepers, heartbeatTimeout);
  }

  closeRoute(id: number): void {
    this.#route(id).release();
  }

  openSource(id: number, route: number, identity: Identity): void {
    this.#timelines.set(id, new Timeline(identity, this.#route(route)));
  }

  closeSource(id: number, dropped: number): void {
    // Its last entries are in the ring, behind at most a ring's worth of others.
    for (let left = RING_ENTRIES; left > 0 && this.#drain(); left -= BATCH);
    this.#timelines.get(id)?.close(dropped);
    this.#timelines.delete(id);
  }

  failure(id: number, at: number, code: string, message: string): void {
    this.#timelines.get(id)?.failure(at, code, message);
  }

  waiting(waits: readonly Wait[]): void {
    this.#waits = waits;
    if (waits.length === 0) this.#marked = new Set();
  }

  /** A keeper stays, for up to `linger` ms, until the ranks that send to it have finished. */
  async exit(linger: number): Promise<void> {
    const routes = () => [...this.#routes.values()];
    const callers = () => formatRanks(routes().flatMap((route) => route.callers));
    const closed = Promise.all(routes().map((route) => route.closed)).then(() => true);
    const closesWithin = (ms: number) => Promise.race([closed, delay(ms, false)]);
    const first = Math.min(FLUSH_MS, linger);
    if (!(await closesWithin(first)) && linger > first && routes().some((route) => route.callers.length > 0)) {
      warn(`this rank has finished, and stays to write the calls of ${callers()}`);
      await closesWithin(linger - first);
    }
    for (const route of routes()) {
      if (route.hasUnsent)
        warn(`the last calls of rank ${route.rank} are left out, since the rank that writes them does not answer`);
      if (route.callers.length === 0) continue;
      const text = `rank ${route.rank} stops writing the calls of ${formatRanks(route.callers)}`;
      route.deliver({ text: banner(now(route), text), spans: [] });
    }
    for (const destination of this.#destinations.values()) destination.close();
    this.#onEnded();
  }

  #destination(path: string): Destination {
    const destination = this.#destinations.get(path) ?? new Destination(path);
    this.#destinations.set(path, destination);
    return destination;
  }

  #route(id: number): Route {
    return this.#routes.get(id) as Route;
  }

  /** Takes a batch, and says whether there may be more. An entry can come before the message that opens its source. */
  #drain(): boolean {
    const touched = new Set<Timeline>();
    const taken = readRing(this.#ring, BATCH, (entry) => {
      const timeline = this.#timelines.get(f64[entry + Entry.Source]);
      if (timeline) touched.add(timeline);
      timeline?.take(entry);
      return timeline !== undefined;
    });
    for (const timeline of touched) timeline.flush();
    return taken === BATCH;
  }

  readonly #tick = (): void => {
    this.#ticking = this.#routes.size > 0;
    if (!this.#ticking) return;
    const before = microseconds();
    const more = this.#drain();
    this.#markLongWaits();
    for (const timeline of this.#timelines.values()) {
      if (!more) timeline.showRunning(before - 1000 * TICK_MS);
      timeline.flush();
    }
    for (const route of this.#routes.values()) route.tend();
    if (more) setImmediate(this.#tick);
    else setTimeout(this.#tick, TICK_MS);
  };

  #markLongWaits(): void {
    for (const wait of this.#waits) {
      const words = `${wait.comm} ${wait.rank} ${wait.call} ${wait.on}`;
      if (Date.now() - wait.since < LONG_WAIT_MS || wait.lacks.length === 0 || this.#marked.has(words)) continue;
      this.#marked.add(words);
      for (const timeline of this.#timelines.values()) {
        if (timeline.identity.hash === wait.comm && timeline.identity.rank === wait.rank) timeline.stillWaiting(wait);
      }
    }
  }
}
