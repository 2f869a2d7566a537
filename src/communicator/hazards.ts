import type { Operation } from './operation.js';
import type { Span } from './span.js';

/** An operation, on the host or on a device. */
export interface Accessor extends Pick<Operation, 'context' | 'call' | 'description'> {
  readonly lane: object;
}

interface Access<Owner> {
  readonly start: number;
  readonly end: number;
  readonly writes: boolean;
  readonly operation: Owner;
}

type Conflict<Owner> = (earlier: Owner, readsItsOutput: boolean) => void;

/** So few accesses are quicker to search one by one than to file. */
const MAX_UNFILED = 16;

/**
 * The byte ranges that unfinished operations read and write. When there are many, each is filed under its size, as a
 * power of two, and the cell of that size in which it starts, so a search looks only near its own range.
 */
export class Hazards<Owner extends Accessor = Operation> {
  /** The only operation, whose ranges matter to nobody until there is another. */
  #alone: Owner | undefined;
  readonly #unfiled: Access<Owner>[] = [];
  readonly #grids = new Map<number, Map<number, Set<Access<Owner>>>>();
  readonly #filed = new Map<Owner, Access<Owner>[]>();

  /** Notes an operation's ranges, and reports each earlier operation that it conflicts with. */
  add(operation: Owner, conflict: Conflict<Owner>): void {
    const alone = this.#alone;
    this.#alone = alone || this.#unfiled.length + this.#grids.size > 0 ? undefined : operation;
    if (alone) this.#noteAll(alone, conflict);
    if (!this.#alone) this.#noteAll(operation, conflict);
  }

  #noteAll(operation: Owner, conflict: Conflict<Owner>): void {
    const { input, output, list } = operation.call;
    if (input) this.#note(operation, input, false, conflict);
    if (output) this.#note(operation, output, true, conflict);
    if (!list) return;
    for (const span of list.inputs) this.#note(operation, span, false, conflict);
    for (const span of list.outputs) this.#note(operation, span, true, conflict);
  }

  remove(operation: Owner): void {
    if (this.#alone === operation) this.#alone = undefined;
    const unfiled = this.#unfiled;
    for (let index = unfiled.length - 1; index >= 0; index--)
      if (unfiled[index].operation === operation) this.#unlist(index);
    if (this.#filed.size === 0) return;
    for (const access of this.#filed.get(operation) ?? []) this.#drop(access);
    this.#filed.delete(operation);
  }

  #note(operation: Owner, { address: start, end }: Span, writes: boolean, conflict: Conflict<Owner>): void {
    if (start === end) return;
    for (const earlier of this.#overlapping(start, end)) {
      const ordered = writes || earlier.writes;
      if (ordered && earlier.operation !== operation) conflict(earlier.operation, !writes);
      // Whatever would wait for the earlier access now waits for this one, which waits for that.
      const covered = start <= earlier.start && earlier.end <= end;
      if (covered && (writes || (!ordered && earlier.operation.lane === operation.lane))) this.#drop(earlier);
    }
    const access = { start, end, writes, operation };
    if (this.#unfiled.length < MAX_UNFILED) this.#unfiled.push(access);
    else this.#file(access);
  }

  #unlist(index: number): void {
    const last = this.#unfiled.pop() as Access<Owner>;
    if (index < this.#unfiled.length) this.#unfiled[index] = last;
  }

  #file(access: Access<Owner>): void {
    const size = sizeOf(access);
    const grid = this.#grids.get(size) ?? new Map<number, Set<Access<Owner>>>();
    const cell = Math.floor(access.start / size);
    this.#grids.set(size, grid.set(cell, (grid.get(cell) ?? new Set()).add(access)));
    const filed = this.#filed.get(access.operation) ?? [];
    filed.push(access);
    this.#filed.set(access.operation, filed);
  }

  #overlapping(start: number, end: number): Access<Owner>[] {
    const found: Access<Owner>[] = [];
    for (const other of this.#unfiled) if (other.start < end && start < other.end) found.push(other);
    if (this.#grids.size === 0) return found;
    const search = (accesses: Set<Access<Owner>> | undefined) => {
      for (const other of accesses ?? []) if (other.start < end && start < other.end) found.push(other);
    };
    for (const [size, grid] of this.#grids) {
      const first = Math.floor(start / size) - 1;
      const last = Math.floor(end / size);
      if (last - first >= grid.size) grid.forEach(search);
      else for (let cell = first; cell <= last; cell++) search(grid.get(cell));
    }
    return found;
  }

  #drop(access: Access<Owner>): void {
    const index = this.#unfiled.indexOf(access);
    if (index >= 0) return this.#unlist(index);
    const size = sizeOf(access);
    const grid = this.#grids.get(size);
    const cell = Math.floor(access.start / size);
    if (!grid?.get(cell)?.delete(access)) return;
    if (grid.get(cell)?.size === 0) grid.delete(cell);
    if (grid.size === 0) this.#grids.delete(size);
  }
}

function sizeOf({ start, end }: Access<unknown>): number {
  return 2 ** Math.ceil(Math.log2(end - start));
}
