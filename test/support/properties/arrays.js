// Puts one rank's arrays in every kind of memory, between guard elements, and watches what a call does to them.
import assert from 'node:assert/strict';
import { arrayOf } from '../oracle.js';

const GUARD_ELEMENTS = 3;
const GUARD_BYTE = 0xa5;

const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

function webAssembly(bytes, shared) {
  const pages = Math.ceil(bytes / 2 ** 16);
  return new WebAssembly.Memory({ initial: pages, maximum: pages, shared }).buffer;
}

/** Each makes an array of a type and length. */
export const MEMORIES = {
  plain: (Type, length) => new Type(length),
  shared: (Type, length) => new Type(new SharedArrayBuffer(length * Type.BYTES_PER_ELEMENT)),
  webAssembly: (Type, length) => new Type(webAssembly(length * Type.BYTES_PER_ELEMENT, length % 2 === 0), 0, length),
  buffer(Type, length) {
    // Short ones share Node's pool.
    const buffer = Buffer.allocUnsafe(length * Type.BYTES_PER_ELEMENT);
    return Type === Uint8Array ? buffer : new Type(buffer.buffer, buffer.byteOffset, length);
  },
  alloc: (_, length, comm, dtype) => comm.alloc(dtype, length),
};

/** Fills an array with a tile over and over, starting `phase` elements into it. */
export function repeat(tile, array, phase = 0) {
  const start = phase % tile.length;
  const head = tile.subarray(start, start + array.length);
  array.set(head);
  array.set(tile.subarray(0, Math.min(start, array.length - head.length)), head.length);
  for (let done = tile.length; done < array.length; done *= 2) array.copyWithin(done, 0, done);
  return array;
}

export function haveSameBytes(a, b) {
  return bytesOf(a).equals(bytesOf(b));
}

export class Arrays {
  #comm;
  #dtype;
  #wholes = [];

  constructor(comm, dtype) {
    this.#comm = comm;
    this.#dtype = dtype;
  }

  /** An array that holds only guard bytes. */
  place({ memory, offset }, length) {
    const whole = MEMORIES[memory](arrayOf(this.#dtype), offset + length + GUARD_ELEMENTS, this.#comm, this.#dtype);
    bytesOf(whole).fill(GUARD_BYTE);
    this.#wholes.push({ whole, memory });
    return whole.subarray(offset, offset + length);
  }

  /** Notes what they all hold. */
  remember() {
    for (const entry of this.#wholes) entry.before = Buffer.from(bytesOf(entry.whole));
  }

  /** Asserts that nothing but the `results` has changed since, and frees the arrays. */
  assertKeptAllBut(results) {
    for (const { whole, memory, before } of this.#wholes) {
      for (const result of results.filter(({ buffer }) => buffer === whole.buffer)) {
        const offset = result.byteOffset - whole.byteOffset;
        if (offset >= 0 && offset < whole.byteLength) before.set(bytesOf(result), offset);
      }
      if (!haveSameBytes(whole, before)) {
        const changed = bytesOf(whole).findIndex((byte, index) => byte !== before[index]);
        assert.fail(`rank ${this.#comm.rank}: byte ${changed} of ${before.length} in ${memory} memory has changed`);
      }
      if (memory === 'alloc') this.#comm.free(whole);
    }
  }
}
