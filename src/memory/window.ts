// The window is the 4 GiB that kernels can address: one WebAssembly memory for each JavaScript thread that uses tsccl,
// shared with its progress thread. Peers' memory is mapped into it. Addresses everywhere are relative to the window,
// so those of ordinary arrays are simply negative or too large.
import { workerData } from 'node:worker_threads';
import { CollectiveError } from '../errors/collective-error.js';
import { addressOf } from '../os/libc.js';
import { mapFile, mapZeros, munmap, PAGE } from '../os/pages.js';
import { Ranges } from './ranges.js';

const MiB = 2 ** 20;
const WASM_PAGES = 65536;
const WINDOW_BYTES = 2 ** 32;

/** Below this the engine keeps its fixed words and scratch space. */
const FIXED_BYTES = 40 * MiB;
const CONTROL_END = 768 * MiB;

export const memory: WebAssembly.Memory =
  workerData?.tscclWindow ?? new WebAssembly.Memory({ initial: WASM_PAGES, maximum: WASM_PAGES, shared: true });

/** Where the window lies in the process. */
export const base = addressOf(memory.buffer);

/** Hot modules copy these into constants of their own: the compiler folds those, but not imports. */
export const views = { i32: new Int32Array(memory.buffer), f64: new Float64Array(memory.buffer) };

export function inWindow(address: number): boolean {
  return address >= 0 && address < WINDOW_BYTES;
}

/** Flags and records, which must be inside the window. */
const control = new Ranges(base + FIXED_BYTES, base + CONTROL_END);
/** Data, which is faster inside the window but works anywhere. The executor may read a little past its end. */
const bulk = new Ranges(base + CONTROL_END, base + WINDOW_BYTES - PAGE);

export function bulkAvailable(): number {
  return bulk.available;
}

/** Private memory inside the window; release it with {@link unmap}. */
export function reserve(bytes: number): number {
  const address = control.take(bytes, PAGE);
  if (address !== undefined) return address - base;
  throw new CollectiveError(
    'SystemError',
    'This thread has no room for more communicators or pending operations; destroy or await some, or use fewer channels',
  );
}

export function mapControl(fd: number, offset: number | bigint, bytes: number): number {
  return mapFile(base + reserve(bytes), bytes, fd, offset) - base;
}

/** Maps data inside the window if there is room, and otherwise outside. */
export function mapBulk(fd: number, offset: number | bigint, bytes: number, alignment = PAGE): number {
  return mapFile(bulk.take(bytes, alignment) ?? 0, bytes, fd, offset) - base;
}

/** The same for private memory. */
export function reserveBulk(bytes: number): number {
  return (bulk.take(bytes, PAGE) ?? mapZeros(0, bytes)) - base;
}

export function unmap(address: number, bytes: number): void {
  if (!inWindow(address)) return void munmap(base + address, bytes);
  mapZeros(base + address, bytes);
  (address < CONTROL_END ? control : bulk).give(base + address, bytes);
}
