import type { Step } from '../plan/step.js';

/** A division of an array into one block for each rank. */
export interface Blocks {
  readonly counts: readonly number[];
  readonly offsets: readonly number[];
}

/** The ranks of each node. */
export type Nodes = readonly (readonly number[])[];

/** One rank's view of a collective. */
export interface Problem {
  readonly rank: number;
  readonly size: number;
  readonly nodes: Nodes;
  readonly root: number;
  /** The length of this rank's data, where it is not divided. */
  readonly count: number;
  /** How the input divides among receivers, and the output among senders, where they do. */
  readonly inputs: Blocks;
  readonly outputs: Blocks;
}

/** An algorithm for one collective: a pure function that knows nothing of bytes, buffers or transports. */
export type Algorithm = (problem: Problem) => Step[];

export function blocksOf(counts: readonly number[]): Blocks {
  let end = 0;
  const offsets = counts.map((count) => {
    end += count;
    return end - count;
  });
  return { counts, offsets };
}

/** Nearly equal slices that start on a cache line of every type, so that no two ranks write to one line. */
export function slicesOf(count: number, size: number): Blocks {
  const share = Math.ceil(count / size / 64) * 64;
  return blocksOf(Array.from({ length: size }, (_, rank) => Math.max(0, Math.min(share, count - rank * share))));
}

/** The other ranks, starting with the next, so that they do not all turn to the same peer at once. */
export function peersOf({ rank, size }: Problem): number[] {
  return Array.from({ length: size - 1 }, (_, distance) => (rank + 1 + distance) % size);
}

export function upTo(length: number): number[] {
  return new Array(length).fill(0).map((_, index) => index);
}

/** The largest power of two that is at most `value`. */
export function powerOfTwoIn(value: number): number {
  return 1 << (31 - Math.clz32(value));
}
