import { CollectiveError, type Communicator, type TypedArray } from '../../index.js';
import { type ElementType, isNarrowFloat } from '../../kernels/table.js';
import { type Collective, copy, isOnHost, type Layout, type Memory } from './collectives.js';
import { scaleOf, TestData } from './data.js';
import type { Subject } from './devices.js';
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
  readonly pairs: Memory[][];
  /** Part of an array, to be passed to the library: registered, if that was asked for. */
  readonly view: (array: Memory, start: number, end: number) => Memory;
  readonly #releases: (() => void)[] = [];

  constructor(
    { comm, device }: Subject,
    type: ElementType,
    { buffers, maxBytes, unalign, aggregate, register }: Options,
  ) {
    const length = Math.floor(maxBytes / type.bytes) + unalign;
    const storage = isNarrowFloat(type) ? (type.bytes === 2 ? 'uint16' : 'uint8') : type.name;
    const make = () => {
      if (device) {
        const array = device.alloc(type.name, length);
        this.#releases.push(() => array[Symbol.dispose]());
        return array.subarray(unalign);
      }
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

/** One case on this rank, in place or out of place, bound to its buffers. */
export class Trial {
  readonly layout: Layout;
  /** One iteration. */
  readonly steps: readonly Step[];
  readonly #comm: Communicator;
  readonly #case: Case;
  readonly #calls: { data: Memory; result: Memory; steps: Step[] }[];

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
      const steps = collective.steps({ ...shape, comm, data, out, inPlace, options, view });
      return { data, result, steps: out === result ? steps : [...steps, copy(out, result)] };
    });
    this.steps = this.#calls[0].steps.map((_, index) => together(this.#calls.map(({ steps }) => steps[index])));
  }

  /**
   * Writes new inputs and spoils the outputs. The returned function counts the wrong elements after an iteration.
   * @param round The same on every rank, and different each time.
   */
  async prepare(round: number): Promise<() => Promise<number>> {
    const { expected, total } = this.layout;
    const { rank, size } = this.#comm;
    const { type, operator } = this.#case;
    const counters: (() => Promise<number>)[] = [];
    for (const [index, { data, result }] of this.#calls.entries()) {
      const values = new TestData(type, operator, size, total, round * this.#calls.length + index);
      await rewrite(result, type, (array) => values.spoil(array, expected));
      await rewrite(data, type, (array) => values.fill(array, rank));
      counters.push(async () => values.countWrong(isOnHost(result) ? result : await result.read(), expected));
    }
    return async () => (await Promise.all(counters.map((count) => count()))).reduce((wrong, more) => wrong + more);
  }
}

async function rewrite(array: Memory, type: ElementType, write: (array: TypedArray) => void): Promise<void> {
  if (isOnHost(array)) return write(array);
  const copy = plainArray(type, array.length);
  write(copy);
  await array.write(copy as Uint8Array);
}
