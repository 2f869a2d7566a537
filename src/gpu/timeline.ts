// A stream, and how far the device has got in it. Points in it are numbered, and the device writes the number of each
// that it passes to a word on the host. A kernel does that itself, so an operation costs one launch and no event.
import { obtain } from '../os/gpu-driver.js';
import { addressOf } from '../os/libc.js';
import { type Gpu, StreamKind } from './gpu.js';
import { Launch, Limit } from './kernels/layout.js';
import { type Line, Lines } from './pinned.js';
import { blockUntil, type Watched, watch } from './polling.js';

/** Called once a point has been passed, or with the reason why it never will be. */
export type Waiter = (error?: Error) => void;

/** Room for a kernel's 8-byte arguments, followed by what the driver takes: a pointer to them. */
export class ParameterBlock {
  readonly buffer: ArrayBuffer;
  readonly address: number;

  constructor(cells: number) {
    this.buffer = new ArrayBuffer(8 * cells + 8);
    this.address = addressOf(this.buffer, 8 * cells);
    new BigUint64Array(this.buffer)[cells] = BigInt(addressOf(this.buffer));
  }
}

const parameters = new ParameterBlock(Limit.Cells);

/** The arguments of the main kernel's next launch. */
export const cells = new Float64Array(parameters.buffer, 0, Limit.Cells);

/** How many commands the host may get ahead of a device. */
const MAX_POINTS = 512;

const EVENT_WITHOUT_TIMING = 2;
const AT_LEAST = 0;
const ALL_BITS = 0xffffffff;

/** A line goes on counting for its next stream, since others may still be waiting for a number in it. */
const counters = new Lines();

/** This thread's streams. */
export const timelines = new Set<Timeline>();

export class Timeline implements Watched {
  readonly gpu: Gpu;
  readonly handle: number;
  /** Another library made the stream, and may have destroyed it unless work of ours is in it. */
  readonly wrapped: boolean;
  /** The last point that has been put in the stream. */
  issued: number;
  /** Operations that will put more in it. */
  users = 0;
  readonly #line: Line;
  readonly #ticket: number;
  readonly #event: number;
  readonly #points: number[] = [];
  readonly #waiters: Waiter[] = [];
  readonly #sides: Timeline[] = [];
  #error: Error | undefined;
  #closing = false;

  constructor(gpu: Gpu, from: StreamKind | { handle: number }) {
    this.gpu = gpu;
    this.wrapped = typeof from === 'object';
    this.#ticket = gpu.allocate(4, 4);
    this.#event = gpu.use((driver) => obtain(driver.createEvent, EVENT_WITHOUT_TIMING));
    if (typeof from === 'object') this.handle = from.handle;
    else this.handle = from === StreamKind.Default ? gpu.createStream(from) : gpu.takeStream();
    this.#line = counters.take(gpu);
    this.issued = this.#line.words[0];
    timelines.add(this);
  }

  get passed(): number {
    return this.#error ? this.issued : this.issued - ((this.issued - Atomics.load(this.#line.words, 0)) >>> 0);
  }

  /** Streams for work that must run beside this one's. */
  side(index: number): Timeline {
    this.#sides[index] ??= new Timeline(this.gpu, StreamKind.Independent);
    return this.#sides[index];
  }

  /** A driver whose queue is full blocks where nothing can notice a dead peer, so the waiting is done here first. */
  makeRoom(meanwhile?: (since: number) => void): void {
    if (this.issued - this.passed < MAX_POINTS) return;
    const since = performance.now();
    watch(this);
    blockUntil(() => {
      meanwhile?.(since);
      return this.issued - this.passed < MAX_POINTS;
    });
  }

  // The device must be current from here to `precede`.

  /** Launches the main kernel with {@link cells}, and returns the point after it. */
  launch(columns: number, rows: number, commands = 0): number {
    cells[Launch.Done] = this.#line.address;
    cells[Launch.Value] = this.issued + commands + 1;
    cells[Launch.Ticket] = this.#ticket;
    this.launchOther('tsccl', columns, rows, Limit.Threads, parameters);
    this.issued += commands + 1;
    return this.issued;
  }

  launchOther(kernel: string, columns: number, rows: number, threads: number, { address }: ParameterBlock): void {
    const { driver, kernels } = this.gpu;
    driver.launch(kernels[kernel], columns, rows, 1, threads, 1, 1, 0, this.handle, address, 0);
  }

  /** A point after everything so far. Its number allows for the other commands that it stands for. */
  mark(commands = 0): number {
    this.writeWord(this.#line.address, this.issued + commands + 1);
    this.issued += commands + 1;
    return this.issued;
  }

  writeWord(address: number, value: number): void {
    this.gpu.driver.writeWord(this.handle, address, value >>> 0, 0);
  }

  /** Holds the stream, with no kernel running, until a word has reached a value. */
  awaitWord(address: number, value: number): void {
    this.gpu.driver.awaitWord(this.handle, address, value >>> 0, AT_LEAST, ALL_BITS);
  }

  awaitPoint(other: Timeline, point: number): void {
    if (other !== this && other.passed < point) this.awaitWord(other.#line.address, point);
  }

  /** Puts what these streams of the same device do next after everything so far in this one. */
  precede(others: readonly Timeline[]): void {
    const { driver } = this.gpu;
    if (others.length > 0) driver.recordEvent(this.#event, this.handle);
    for (const other of others) driver.awaitEvent(other.handle, this.#event, 0);
  }

  after(point: number, waiter: Waiter): void {
    const points = this.#points;
    if (points.length === 0 || points[points.length - 1] <= point) {
      points.push(point);
      this.#waiters.push(waiter);
    } else {
      const index = points.findIndex((other) => other > point);
      points.splice(index, 0, point);
      this.#waiters.splice(index, 0, waiter);
    }
    watch(this);
  }

  reach(point: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiter: Waiter = (error) => (error ? reject(error) : resolve());
      if (point <= this.passed) waiter(this.#error);
      else this.after(point, waiter);
    });
  }

  poll(): boolean {
    const { passed } = this;
    while (this.#points.length > 0 && this.#points[0] <= passed) {
      this.#points.shift();
      this.#waiters.shift()?.(this.#error);
    }
    if (this.#points.length > 0 || passed < this.issued) return true;
    if (this.#closing && this.users === 0) this.#destroy();
    return this.#closing;
  }

  /** A device that has faulted passes no more points. */
  audit(): void {
    try {
      if (this.passed < this.issued) this.gpu.use((driver) => driver.queryStream(this.handle));
    } catch (error) {
      this.#error = error as Error;
    }
  }

  /** Gives the stream back once our work in it has ended. */
  close(): void {
    this.#closing = true;
    watch(this);
  }

  #destroy(): void {
    this.#closing = false;
    timelines.delete(this);
    for (const side of this.#sides) side.close();
    this.gpu.tidy((driver) => driver.destroyEvent(this.#event));
    this.gpu.giveStream(this.handle);
    this.gpu.free(this.#ticket);
    if (!this.#error) counters.give(this.#line);
  }
}

/** Calls back once everything so far in this thread's streams on a device has ended; of wrapped ones, only our own. */
export function afterAll(gpu: Gpu, waiter: Waiter): void {
  const points = gpu.use((driver) =>
    [...timelines].flatMap((timeline) => {
      if (timeline.gpu !== gpu) return [];
      if (!timeline.wrapped && driver.queryStream(timeline.handle) !== 0) timeline.mark();
      return timeline.passed < timeline.issued ? { timeline, point: timeline.issued } : [];
    }),
  );
  let left = points.length;
  let failure: Error | undefined;
  if (left === 0) waiter();
  for (const { timeline, point } of points) {
    timeline.after(point, (error) => {
      failure ??= error;
      if (--left === 0) waiter(failure);
    });
  }
}
