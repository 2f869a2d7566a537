import { CollectiveError, type Communicator, type TypedArray } from '../../index.js';
import { type ElementType, isNarrowFloat } from '../../kernels/table.js';
import { type Collective, copy, type Layout } from './collectives.js';
import { scaleOf, TestData } from './data.js';
import type { Operator, Options } from './options.js';
import { type Step, together } from './steps.js';

/** What one row of the table measures. */
export interface Case {
  readonly type: ElementType;
  readonly operator: Operator;
  readonly root: number;
  readonly bytes: number;
}

/** A rank's arrays for one type: a pair for each call of a group, long enough for the largest size. */
export class Buffers {
  readonly pairs: TypedArray[][];
  /** Part of an array, to be passed to the library: registered, if that was asked for. */
  readonly view: (array: TypedArray, start: number, end: number) => TypedArray;
  readonly #releases: (() => void)[] = [];

  constructor(comm: Communicator, type: ElementType, { buffers, maxBytes, unalign, aggregate, register }: Options) {
    const length = Math.floor(maxBytes / type.bytes) + unalign;
    const storage = isNarrowFloat(type) ? (type.bytes === 2 ? 'uint16' : 'uint8') : type.name;
    const make = () => {
      const array = buffers === 'alloc' ? comm.alloc(storage, length) : plainArray(type, length);
      if (buffers === 'alloc') this.#releases.push(() => comm.free(array));
      return array.subarray(unalign);
    };
    this.pairs = Array.from({ length: aggregate }, () => [make(), make()]);
    this.view = (array, start, end) => {
      const part = array.subarray(start, end);
      const handle = register ? comm.register(part) : undefined;
      if (handle) this.#releases.push(() => handle[Symbol.dispose]());
      return part;
    };
  }

  release(): void {
    for (const release of this.#releases.reverse()) release();
  }
}

function plainArray(type: ElementType, length: number): TypedArray {
  try {
    return new type.array(length);
  } catch (cause) {
    const message = `cannot make a ${type.array.name} of ${length} elements: lower --maxbytes`;
    throw new CollectiveError('SystemError', message, { cause });
  }
}

let lastSeed = 0;

/** One case on this rank, in place or out of place, bound to its buffers. */
export class Trial {
  readonly layout: Layout;
  /** One iteration. */
  readonly steps: readonly Step[];
  readonly #comm: Communicator;
  readonly #case: Case;
  readonly #calls: { data: TypedArray; result: TypedArray; steps: Step[] }[];

  constructor(comm: Communicator, collective: Collective, each: Case, buffers: Buffers, inPlace: boolean) {
    const { type, operator, root, bytes } = each;
    const { rank, size } = comm;
    const count = Math.floor(bytes / type.bytes);
    const block = Math.floor(bytes / size / 16) * (16 / type.bytes);
    const shape = { rank, size, root, count, block };
    const options = {
      ...(isNarrowFloat(type) && { dtype: type.name }),
      ...(collective.reduces && (operator === 'mulsum' ? { scale: scaleOf(rank) } : { op: operator })),
      ...(collective.rooted && { root }),
    };
    this.#comm = comm;
    this.#case = each;
    this.layout = collective.layout(shape);

    const { total, input = [0, total], output = [0, total] } = this.layout;
    const { view } = buffers;
    this.#calls = buffers.pairs.map(([first, second]) => {
      const data = view(first, ...input);
      const apart = view(second, ...output);
      const result = !inPlace ? apart : output.join() === input.join() ? data : view(first, ...output);
      const out = collective.copiesBack ? apart : result;
      const steps = collective.steps({ ...shape, comm, data, out, options, view });
      return { data, result, steps: out === result ? steps : [...steps, copy(out, result)] };
    });
    this.steps = this.#calls[0].steps.map((_, index) => together(this.#calls.map(({ steps }) => steps[index])));
  }

  /** Writes new inputs and spoils the outputs. The returned function counts the wrong elements after an iteration. */
  prepare(): () => number {
    const { expected, total } = this.layout;
    const { rank, size } = this.#comm;
    const counters = this.#calls.map(({ data, result }) => {
      const values = new TestData(this.#case.type, this.#case.operator, size, total, ++lastSeed);
      values.spoil(result, expected);
      values.fill(data, rank);
      return () => values.countWrong(result, expected);
    });
    return () => counters.reduce((wrong, count) => wrong + count(), 0);
  }
}
