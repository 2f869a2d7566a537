// A neighbour is a thread on this machine that runs ranks: this one, or a peer's. Every communicator and every `init`
// of this thread shares one view of it.
import { randomInt } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { workerData } from 'node:worker_threads';
import { CollectiveError } from '../errors/collective-error.js';
import { Bulletin } from '../memory/bulletin.js';
import { heapFile } from '../memory/heap.js';
import { giveState, takeState } from '../memory/records.js';
import { base, bulkAvailable, mapBulk, mapControl, memory, unmap, views } from '../memory/window.js';
import { createBell, ring } from '../os/bell.js';
import { close } from '../os/libc.js';
import { dropLifeline, holdLifeline, isHeld } from '../os/lifeline.js';
import { createMemoryFile, HUGE_PAGE, mapFile, munmap, PAGE, roundUp } from '../os/pages.js';
import { Near } from './layout.js';
import { Status } from './status.js';
import type { Waits } from './waits.js';

const { f64 } = views;

/** A waiting thread wakes at least every 200 ms. */
const LOST_PULSE_MS = 500;
const MAX_NEAR_BYTES = 2 ** 30;

/** The address of part of a neighbour's heap that lies beyond what is in the window. */
export function reachFar(near: number, offset: number, bytes: number): number {
  const power = Math.ceil(Math.log2(offset + bytes + 1));
  f64[near + Near.Far + power] ||= mapFile(0, 2 ** power, f64[near + Near.Heap], 0) - base;
  return f64[near + Near.Far + power] + offset;
}

const known = new Map<number, Neighbour>();
let self: Neighbour | undefined;

export class Neighbour {
  readonly id: number;
  readonly record = takeState(Near.Size);
  /** What a peer needs for {@link adopt}: its heap, its bell and its status page. */
  readonly descriptors: readonly number[];
  readonly waits: Bulletin<Waits>;
  readonly #status: number;
  #users = 1;
  #dead = false;

  private constructor(id: number, descriptors: readonly number[]) {
    const [heap, bell, status] = descriptors;
    this.id = id;
    this.descriptors = descriptors;
    this.#status = mapControl(status, 0, Status.Bytes);
    this.waits = new Bulletin(this.#status + Status.Waits, Status.Bytes - Status.Waits);
    f64[this.record + Near.Asleep] = this.#status + Status.Asleep;
    f64[this.record + Near.Core] = this.#status + Status.Core;
    f64[this.record + Near.Pulse] = this.#status + Status.Pulse;
    f64[this.record + Near.Bell] = bell;
    f64[this.record + Near.Heap] = heap;
    known.set(id, this);
  }

  /** This thread. It lasts as long as the thread, like the arrays in its heap. */
  static get self(): Neighbour {
    if (self) return self;
    const status = createMemoryFile('tsccl-status', Status.Bytes);
    const created = new Neighbour(randomInt(1, 2 ** 48), [heapFile(), createBell(), status]);
    f64[(created.#status + Status.Id) / 8] = created.id;
    created.#process.write(`${process.pid} ${readlinkSync('/proc/self/ns/pid')}`);
    // A worker's window is gone before its thread ends, which is when the kernel looks for the lifeline.
    const page = mapFile(0, Status.Bytes, status, 0);
    holdLifeline(page + Status.Lifeline);
    self = created;
    created.#lifelinePage[0] = BigInt(page);
    return created;
  }

  /** For a worker that is exiting: the process goes on, so nothing else would free these. */
  static retireSelf(): void {
    if (!self) return;
    const page = self.#takeLifelinePage();
    dropLifeline(page + Status.Lifeline);
    munmap(page, Status.Bytes);
    for (const fd of self.descriptors) close(fd);
  }

  /** Takes over a peer's descriptors. Reading back the id that it wrote proves that its memory is shared. */
  static adopt(id: number, descriptors: readonly number[]): Neighbour {
    const existing = known.get(id);
    if (existing) {
      for (const fd of descriptors) close(fd);
      return existing.retain();
    }
    const neighbour = new Neighbour(id, descriptors);
    if (f64[(neighbour.#status + Status.Id) / 8] === id) return neighbour;
    neighbour.release();
    throw new CollectiveError('SystemError', "A peer's memory does not hold what that peer wrote, so it is not shared");
  }

  get hasLostPulse(): boolean {
    return Date.now() - f64[(this.#status + Status.Pulse) / 8] > LOST_PULSE_MS;
  }

  get alive(): boolean {
    this.#dead ||= this !== self && !isHeld(base + this.#status + Status.Lifeline);
    return !this.#dead;
  }

  /** Maps the start of its heap into the window, leaving as much room for each of the other `peers`. */
  mapHeap(peers: number): void {
    if (f64[this.record + Near.Bytes] > 0) return;
    const share = Math.min(MAX_NEAR_BYTES, bulkAvailable() / (peers + 2));
    const bytes = roundUp(Math.max(share, 1), PAGE);
    f64[this.record + Near.Address] = mapBulk(f64[this.record + Near.Heap], 0, bytes, HUGE_PAGE);
    f64[this.record + Near.Bytes] = bytes;
  }

  wake(): void {
    ring(f64[this.record + Near.Bell]);
  }

  retain(): this {
    this.#users++;
    return this;
  }

  release(): void {
    if (--this.#users > 0) return;
    const near = this.record;
    if (f64[near + Near.Bytes] > 0) unmap(f64[near + Near.Address], f64[near + Near.Bytes]);
    for (const [power, address] of f64.subarray(near + Near.Far, near + Near.Size).entries()) {
      if (address !== 0) unmap(address, 2 ** power);
    }
    // A worker that was terminated could not do this.
    const page = !this.alive && this.#process.equals(Neighbour.self.#process) ? this.#takeLifelinePage() : 0;
    if (page !== 0) munmap(page, Status.Bytes);
    unmap(this.#status, Status.Bytes);
    for (const fd of this.descriptors) close(fd);
    giveState(near, Near.Size);
    known.delete(this.id);
  }

  get #process(): Buffer {
    return Buffer.from(memory.buffer, this.#status + Status.Process, Status.Lifeline - Status.Process);
  }

  get #lifelinePage(): BigInt64Array {
    // Our launcher unmaps the page of a worker that it started, which may have no neighbour to do so.
    const launchers = this === self ? workerData?.tscclLifeline : undefined;
    return launchers ?? new BigInt64Array(memory.buffer, this.#status + Status.LifelinePage, 1);
  }

  /** Only the first to ask gets it. */
  #takeLifelinePage(): number {
    return Number(Atomics.exchange(this.#lifelinePage, 0, 0n));
  }
}
