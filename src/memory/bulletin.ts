// A bulletin is a small JSON value in shared memory that one thread writes and any may read. Each version goes to the
// other half, so a writer that is stopped or killed midway leaves the previous one readable.
import { memory, views } from './window.js';

const { i32 } = views;
const HEAD_BYTES = 16;

export class Bulletin<T> {
  /** The index of its version word; the lengths of the two halves follow. */
  readonly #word: number;
  readonly #halves: Buffer[];
  #version = 0;
  #value: T | undefined;

  constructor(address: number, bytes: number) {
    const half = (bytes - HEAD_BYTES) >> 1;
    this.#word = address / 4;
    this.#halves = [0, half].map((offset) => Buffer.from(memory.buffer, address + HEAD_BYTES + offset, half));
  }

  /** Says whether it fitted. */
  write(value: T): boolean {
    const text = JSON.stringify(value);
    const version = (Atomics.load(i32, this.#word) + 1) | 0;
    if (Buffer.byteLength(text) > this.#halves[0].length) return false;
    i32[this.#word + 1 + (version & 1)] = this.#halves[version & 1].write(text);
    Atomics.store(i32, this.#word, version);
    return true;
  }

  read(): T | undefined {
    for (let version = Atomics.load(i32, this.#word); version !== this.#version; ) {
      const text = this.#halves[version & 1].toString('utf8', 0, i32[this.#word + 1 + (version & 1)]);
      // An exchange, unlike a load, keeps the copy before it on every processor.
      const latest = Atomics.add(i32, this.#word, 0);
      if (latest === version) [this.#version, this.#value] = [version, JSON.parse(text)];
      version = latest;
    }
    return this.#value;
  }
}
