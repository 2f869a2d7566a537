import { roundUp } from '../os/pages.js';

/** Hands out parts of a range of numbers, lowest first, so that what is in use stays compact. */
export class Ranges {
  /** Sorted, and never touching each other. */
  readonly #free: { start: number; end: number }[];

  constructor(start: number, end: number) {
    this.#free = [{ start, end }];
  }

  get available(): number {
    return this.#free.reduce((sum, { start, end }) => sum + end - start, 0);
  }

  take(length: number, alignment: number): number | undefined {
    const index = this.#free.findIndex(({ start, end }) => roundUp(start, alignment) + length <= end);
    if (index < 0) return undefined;
    const { start, end } = this.#free[index];
    const taken = roundUp(start, alignment);
    const left = [
      { start, end: taken },
      { start: taken + length, end },
    ];
    this.#free.splice(index, 1, ...left.filter((range) => range.start < range.end));
    return taken;
  }

  give(start: number, length: number): void {
    const free = this.#free;
    let index = free.findLastIndex((range) => range.start < start) + 1;
    const range = { start, end: start + length };
    if (free[index]?.start === range.end) range.end = free.splice(index, 1)[0].end;
    if (free[index - 1]?.end === start) range.start = free.splice(--index, 1)[0].start;
    free.splice(index, 0, range);
  }
}
