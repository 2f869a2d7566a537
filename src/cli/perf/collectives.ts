import type { DeviceArray } from '../../gpu/index.js';
import type { Communicator, DType, ReduceOp, TypedArray } from '../../index.js';
import { bytesOf } from './data.js';
import { call, local, type Step, together } from './steps.js';

export type Memory = TypedArray | DeviceArray;

export function isOnHost(array: Memory): array is TypedArray {
  return ArrayBuffer.isView(array);
}

/** A run of the result: `length` elements at `at`, from element `from` on of one rank's input or of the reduction. */
export interface Segment {
  readonly at: number;
  readonly length: number;
  readonly source: number | 'reduction';
  readonly from: number;
}

/** One rank's part in one call. All lengths are in elements. */
export interface Layout {
  /** The `count` column. */
  readonly count: number;
  /** The `size` column: the longer of the input and the output, and so the length of a buffer used in place. */
  readonly total: number;
  /** What `algbw` counts, if not `total`. */
  readonly moved?: number;
  /** The start and end of the input and of the output in a buffer used in place, if not all of it. */
  readonly input?: readonly [number, number];
  readonly output?: readonly [number, number];
  readonly expected: readonly Segment[];
}

interface Shape {
  readonly rank: number;
  readonly size: number;
  readonly root: number;
  /** The elements in the size asked for. */
  readonly count: number;
  /** One rank's share of `count`, rounded down to a multiple of 16 bytes. */
  readonly block: number;
}

interface Arguments extends Shape {
  readonly comm: Communicator;
  readonly data: Memory;
  readonly out: Memory;
  readonly inPlace: boolean;
  readonly view: (array: Memory, start: number, end: number) => Memory;
  readonly options: { dtype?: DType; op?: ReduceOp; scale?: number; root?: number };
}

/** How to call one collective, what it must produce, and how its bandwidth is counted. */
export interface Collective {
  readonly reduces?: boolean;
  readonly rooted?: boolean;
  readonly powerOfTwo?: boolean;
  /** The library has no form in place: that is measured as a call into a second buffer and a copy back. */
  readonly copiesBack?: boolean;
  /** `busbw` over `algbw`. */
  busFactor(size: number): number;
  layout(shape: Shape): Layout;
  steps(args: Arguments): Step[];
}

const one = () => 1;
const allButOwn = (size: number) => (size - 1) / size;
const eachRank = <Value>(size: number, make: (rank: number) => Value) =>
  Array.from({ length: size }, (_, r) => make(r));
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

function whole(count: number, source: Segment['source'] | undefined): Layout {
  return { count, total: count, expected: source === undefined ? [] : [{ at: 0, length: count, source, from: 0 }] };
}

function blocks({ size, block }: Shape, from: number): Layout {
  const expected = eachRank(size, (source) => ({ at: source * block, length: block, source, from }));
  return { count: block, total: size * block, expected };
}

function gathered(shape: Shape): Layout {
  return { ...blocks(shape, 0), input: [shape.rank * shape.block, (shape.rank + 1) * shape.block] };
}

function scattered({ rank, size, block }: Shape, source: Segment['source']): Layout {
  const expected = [{ at: 0, length: block, source, from: rank * block }];
  return { count: block, total: size * block, output: [rank * block, (rank + 1) * block], expected };
}

/** What `sender` sends to each rank: blocks that grow with the distance round the ring, and average `block`. */
function unevenCounts({ size, block }: Shape, sender: number): number[] {
  return eachRank(size, (peer) => Math.floor((2 * block * (((peer - sender + size) % size) + 1)) / (size + 1)));
}

function unevenLayout(shape: Shape): Layout {
  let total = 0;
  const expected = eachRank(shape.size, (source) => {
    const counts = unevenCounts(shape, source);
    const segment = { at: total, length: counts[shape.rank], source, from: sum(counts.slice(0, shape.rank)) };
    total += segment.length;
    return segment;
  });
  return { count: shape.block, total, expected };
}

function exchange({ comm, options }: Arguments, data: Memory, to: number, out: Memory, from: number): Step {
  return together([call(comm, 'send', data, to, options), call(comm, 'recv', out, from, options)]);
}

/** An all-gather by hand: partners at doubling distances swap all that they have so far. */
function hypercubeSteps(args: Arguments): Step[] {
  const { rank, size, block, data, out, inPlace, view } = args;
  const held = (by: number, count: number) => view(out, (by & -count) * block, ((by & -count) + count) * block);
  const steps = inPlace ? [] : [copy(data, held(rank, 1))];
  for (let distance = 1; distance < size; distance *= 2) {
    const partner = rank ^ distance;
    steps.push(exchange(args, held(rank, distance), partner, held(partner, distance), partner));
  }
  return steps;
}

/** A step that copies one array into another. */
export function copy(from: Memory, to: Memory): Step {
  if (!isOnHost(to)) return local(() => to.write(from as DeviceArray));
  const [source, target] = [bytesOf(from as TypedArray), bytesOf(to)];
  return local(() => target.set(source));
}

const single =
  (name: Parameters<typeof call>[1]) =>
  ({ comm, data, out, options }: Arguments) => [call(comm, name, data, { ...options, out })];

/** The programs of nccl-tests, without their `_perf`. */
export const COLLECTIVES = {
  all_reduce: {
    reduces: true,
    busFactor: (size) => 2 * allButOwn(size),
    layout: ({ count }) => whole(count, 'reduction'),
    steps: single('allReduce'),
  },
  all_gather: { busFactor: allButOwn, layout: gathered, steps: single('allGather') },
  broadcast: {
    rooted: true,
    busFactor: one,
    layout: ({ count, root }) => whole(count, root),
    steps: single('broadcast'),
  },
  reduce: {
    reduces: true,
    rooted: true,
    busFactor: one,
    layout: ({ count, rank, root }) => whole(count, rank === root ? 'reduction' : undefined),
    steps: single('reduce'),
  },
  reduce_scatter: {
    reduces: true,
    busFactor: allButOwn,
    layout: (shape) => scattered(shape, 'reduction'),
    steps: single('reduceScatter'),
  },
  alltoall: {
    copiesBack: true,
    busFactor: allButOwn,
    layout: (shape) => blocks(shape, shape.rank * shape.block),
    steps: single('allToAll'),
  },
  alltoallv: {
    copiesBack: true,
    busFactor: allButOwn,
    layout: unevenLayout,
    steps(args) {
      const sendCounts = unevenCounts(args, args.rank);
      const recvCounts = unevenLayout(args).expected.map(({ length }) => length);
      return [call(args.comm, 'allToAll', args.data, { ...args.options, out: args.out, sendCounts, recvCounts })];
    },
  },
  gather: {
    rooted: true,
    busFactor: allButOwn,
    layout: (shape) => (shape.rank === shape.root ? gathered(shape) : { ...gathered(shape), expected: [] }),
    steps: (args) =>
      args.rank === args.root ? single('gather')(args) : [call(args.comm, 'gather', args.data, args.options)],
  },
  scatter: {
    rooted: true,
    busFactor: allButOwn,
    layout: (shape) => scattered(shape, shape.root),
    steps: ({ comm, rank, root, data, out, options }) => [
      call(comm, 'scatter', rank === root ? data : null, { ...options, out }),
    ],
  },
  sendrecv: {
    copiesBack: true,
    busFactor: one,
    layout: ({ count, rank, size }) => whole(count, (rank + size - 1) % size),
    steps(args) {
      const { rank, size, data, out } = args;
      return [exchange(args, data, (rank + 1) % size, out, (rank + size - 1) % size)];
    },
  },
  hypercube: {
    powerOfTwo: true,
    busFactor: one,
    layout: (shape) => ({ ...gathered(shape), moved: (shape.size - 1) * shape.block }),
    steps: hypercubeSteps,
  },
} satisfies Record<string, Collective>;

export type CollectiveName = keyof typeof COLLECTIVES;
