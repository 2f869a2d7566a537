// A neighbour is a thread on this machine that runs ranks: this one, or a peer's. Every communicator and every `init`
// of this thread shares one view of it.
import { randomInt } from 'node:crypto';
import { CollectiveError } from '../errors/collective-error.js';
import { heapFile, STATUS_BYTES } from '../memory/heap.js';
import { giveState, takeState } from '../memory/records.js';
import { base, bulkAvailable, mapBulk, mapControl, unmap, views } from '../memory/window.js';
import { createBell, ring } from '../os/bell.js';
import { close } from '../os/libc.js';
import { dropLifeline, holdLifeline, isHeld } from '../os/lifeline.js';
import { HUGE_PAGE, mapFile, munmap, PAGE, roundUp } from '../os/pages.js';
import { Near } from './layout.js';

const { f64 } = views;

/** Byte offsets in the status page at the start of a neighbour's heap. */
const enum Status {
  Asleep = 0,
  Core = 4,
  Id = 128,
  Lifeline = 256,
}

const MAX_NEAR_BYTES = 2 ** 30;

/** The address of part of a neighbour's heap that lies beyond what is in the window. */
export function reachFar(near: number, offset: number, bytes: number): number {
  const power = Math.ceil(Math.log2(offset + bytes + 1));
  f64[near + Near.Far + power] ||= mapFile(0, 2 ** power, f64[near + Near.Heap], 0) - base;
  return f64[near + Near.Far + power] + offset;
}

const known = new Map<number, Neighbour>();
let self: Neighbour | undefined;
let lifelinePage = 0;

export class Neighbour {
  readonly id: number;
  readonly record = takeState(Near.Size);
  readonly #status: number;
  #users = 1;
  #dead = false;

  private constructor(id: number, heap: number, bell: number) {
    this.id = id;
    this.#status = mapControl(heap, 0, STATUS_BYTES);
    f64[this.record + Near.Asleep] = this.#status + Status.Asleep;
    f64[this.record + Near.Core] = this.#status + Status.Core;
    f64[this.record + Near.Bell] = bell;
    f64[this.record + Near.Heap] = heap;
    known.set(id, this);
  }

  /** This thread. It lasts as long as the thread, like the arrays in its heap. */
  static get self(): Neighbour {
    if (self) return self;
    const created = new Neighbour(randomInt(1, 2 ** 48), heapFile(), createBell());
    f64[(created.#status + Status.Id) / 8] = created.id;
    // A worker's window is gone before its thread ends, which is when the kernel looks for the lifeline.
    lifelinePage = mapFile(0, STATUS_BYTES, heapFile(), 0);
    holdLifeline(lifelinePage + Status.Lifeline);
    self = created;
    return created;
  }

  /** For a worker that is exiting: the process goes on, so nothing else would free these. */
  static retireSelf(): void {
    if (!self) return;
    dropLifeline(lifelinePage + Status.Lifeline);
    munmap(lifelinePage, STATUS_BYTES);
    for (const fd of self.descriptors) close(fd);
  }

  /** Takes over a peer's descriptors. Reading back the id that it wrote proves that its memory is shared. */
  static adopt(id: number, [heap, bell]: readonly number[]): Neighbour {
    const existing = known.get(id);
    if (existing) {
      close(heap);
      close(bell);
      return existing.retain();
    }
    const neighbour = new Neighbour(id, heap, bell);
    if (f64[(neighbour.#status + Status.Id) / 8] === id) return neighbour;
    neighbour.release();
    throw new CollectiveError('SystemError', "A peer's memory does not hold what that peer wrote, so it is not shared");
  }

  /** What a peer needs for {@link adopt}. */
  get descriptors(): number[] {
    return [f64[this.record + Near.Heap], f64[this.record + Near.Bell]];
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
    unmap(this.#status, STATUS_BYTES);
    for (const fd of this.descriptors) close(fd);
    giveState(near, Near.Size);
    known.delete(this.id);
  }
}
