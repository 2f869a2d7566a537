import type { Operation } from './operation.js';
import type { Span } from './span.js';

interface Access {
  readonly start: number;
  readonly end: number;
  readonly writes: boolean;
  readonly operation: Operation;
}

/**
 * The byte ranges that unfinished operations read and write. Each is filed under its size, as a power of two, and the
 * cell of that size in which it starts, so a search looks only near its own range however many there are.
 */
export class Hazards {
  readonly #grids = new Map<number, Map<number, Set<Access>>>();
  readonly #accesses = new Map<Operation, Access[]>();

  /** Files an operation's ranges, and reports each earlier operation that it conflicts with. */
  add(operation: Operation, conflict: (earlier: Operation, readsItsOutput: boolean) => void): void {
    const accessTo = (writes: boolean) => (span: Span) => ({ start: span.address, end: span.end, writes, operation });
    const { inputs, outputs } = operation.call;
    const accesses = [...inputs.map(accessTo(false)), ...outputs.map(accessTo(true))].filter((a) => a.start < a.end);
    for (const access of accesses) {
      for (const earlier of this.#overlapping(access)) {
        const ordered = access.writes || earlier.writes;
        if (ordered && earlier.operation !== operation) conflict(earlier.operation, !access.writes);
        // Whatever would wait for the earlier access now waits for this one, which waits for that.
        const covered = access.start <= earlier.start && earlier.end <= access.end;
        if (covered && (access.writes || (!ordered && earlier.operation.lane === operation.lane))) this.#drop(earlier);
      }
      const size = sizeOf(access);
      const grid = this.#grids.get(size) ?? new Map<number, Set<Access>>();
      const cell = Math.floor(access.start / size);
      this.#grids.set(size, grid.set(cell, (grid.get(cell) ?? new Set()).add(access)));
    }
    this.#accesses.set(operation, accesses);
  }

  remove(operation: Operation): void {
    for (const access of this.#accesses.get(operation) ?? []) this.#drop(access);
    this.#accesses.delete(operation);
  }

  #overlapping({ start, end }: Access): Access[] {
    const found: Access[] = [];
    for (const [size, grid] of this.#grids) {
      const search = (cell: Set<Access> | undefined) => {
        for (const other of cell ?? []) if (other.start < end && start < other.end) found.push(other);
      };
      const first = Math.floor(start / size) - 1;
      const last = Math.floor(end / size);
      if (last - first >= grid.size) grid.forEach(search);
      else for (let cell = first; cell <= last; cell++) search(grid.get(cell));
    }
    return found;
  }

  #drop(access: Access): void {
    const size = sizeOf(access);
    const grid = this.#grids.get(size);
    const cell = Math.floor(access.start / size);
    if (!grid?.get(cell)?.delete(access)) return;
    if (grid.get(cell)?.size === 0) grid.delete(cell);
    if (grid.size === 0) this.#grids.delete(size);
  }
}

function sizeOf({ start, end }: Access): number {
  return 2 ** Math.ceil(Math.log2(end - start));
}
