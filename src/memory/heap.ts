// The heap holds this thread's `comm.alloc` arrays: one memory file that peers map, and address by offset.
import { CollectiveError } from '../errors/collective-error.js';
import { bufferAt } from '../os/libc.js';
import {
  createMemoryFile,
  discard,
  HUGE_PAGE,
  makePrivate,
  mapZeros,
  PAGE,
  roundUp,
  useHugePages,
} from '../os/pages.js';
import { Ranges } from './ranges.js';
import { base, mapBulk, unmap } from './window.js';

const HEAP_BYTES = 2 ** 46;

/** Huge pages spare peers most of their page faults and TLB misses, but are committed at once. */
const MAX_HUGE_BYTES = 256 * 2 ** 20;

let file: number | undefined;
const offsets = new Ranges(0, HEAP_BYTES);

export function heapFile(): number {
  file ??= createMemoryFile('tsccl-heap', HEAP_BYTES);
  return file;
}

/** The memory behind one array. */
export class Allocation {
  readonly address: number;
  readonly bytes: number;
  #offset: number;

  constructor(bytes: number) {
    this.bytes = roundUp(bytes, PAGE);
    const huge = bytes >= HUGE_PAGE && bytes <= MAX_HUGE_BYTES;
    const alignment = huge ? HUGE_PAGE : PAGE;
    this.#offset = offsets.take(this.bytes, alignment) as number;
    this.address = mapBulk(heapFile(), this.#offset, this.bytes, alignment);
    if (huge) useHugePages(base + this.address, this.bytes);
  }

  /** Where peers find an address of this allocation, or -1 once they no longer can. */
  heapOffset(address: number): number {
    return this.#offset < 0 ? -1 : this.#offset + address - this.address;
  }

  /** Returns the memory. The array cannot be detached, so private zero pages stand in until it is collected. */
  free(): void {
    mapZeros(base + this.address, this.bytes);
    if (this.#offset < 0) return;
    discard(heapFile(), this.#offset, this.bytes);
    offsets.give(this.#offset, this.bytes);
    this.#offset = -1;
  }

  /** Keeps the contents, out of reach of a peer that may yet write. That peer's offsets are never used again. */
  withdraw(): void {
    if (this.#offset < 0) return;
    makePrivate(base + this.address, this.bytes);
    discard(heapFile(), this.#offset, this.bytes);
    this.#offset = -1;
  }
}

const allocations = new WeakMap<ArrayBufferLike, Allocation>();
const collected = new FinalizationRegistry<Allocation>((allocation) => {
  allocation.free();
  unmap(allocation.address, allocation.bytes);
});

const TRANSFERS = ['transfer', 'transferToFixedLength'].filter((name) => name in ArrayBuffer.prototype);

/** The new buffer would go on using the memory after the old one was collected, and the memory handed out again. */
function refuseTransfer(): never {
  throw new CollectiveError(
    'InvalidUsage',
    'An array made by comm.alloc() cannot be transferred; copy it with slice()',
  );
}

/** Zeroed memory that peers can reach, released when the buffer is collected. */
export function allocate(bytes: number): ArrayBuffer {
  const allocation = new Allocation(Math.max(bytes, 1));
  const buffer = bytes === 0 ? new ArrayBuffer(0) : bufferAt(base + allocation.address, bytes);
  for (const name of TRANSFERS) Object.defineProperty(buffer, name, { value: refuseTransfer });
  allocations.set(buffer, allocation);
  collected.register(buffer, allocation);
  return buffer;
}

export function allocationOf(buffer: ArrayBufferLike): Allocation | undefined {
  return allocations.get(buffer);
}
