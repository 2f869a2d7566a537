import type { Path } from '../algorithms/tuner.js';
import type { DType, ReduceOp } from '../kernels/table.js';
import type { TransportName } from '../transports/transport.js';
import type { Stream } from './stream.js';

/** Any typed array or `Buffer`, or a view of part of one. */
export interface TypedArray extends ArrayBufferView {
  readonly [Symbol.toStringTag]: string;
  readonly length: number;
  subarray(begin?: number, end?: number): TypedArray;
}

/** A `DeviceArray` of `tsccl/gpu`, for a communicator that has a `device`. */
export interface DeviceData {
  readonly dtype: DType;
  readonly length: number;
  readonly pointer: bigint;
}

/** An array on the host or on a device. */
export type AnyArray = TypedArray | DeviceData;

/** The array that stores each type. Floats narrower than 32 bits are stored as their bits. */
export interface ArrayOf {
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  float16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
  bfloat16: Uint16Array;
  float8e4m3: Uint8Array;
  float8e5m2: Uint8Array;
}

/** An array, a `number` (float64), a `bigint` (int64) or a `number[]`. */
export type Data = AnyArray | number | bigint | readonly number[];

/** {@link Data}, or a list of arrays of one type to treat as one. */
export type FusableData = Data | readonly TypedArray[] | readonly DeviceData[];

/** The result for data of type `T`: the same kind of thing. */
export type Same<T> = T extends number
  ? number
  : T extends bigint
    ? bigint
    : T extends readonly number[]
      ? number[]
      : T;

/** What every operation takes. */
export interface CallOptions {
  /** The element type, for `float16`, `bfloat16` and the 8-bit floats in an unsigned array of their width. */
  dtype?: DType;
  /** Runs the operation after the stream's earlier ones. */
  stream?: Stream;
  /** Milliseconds before it fails, if not the communicator's `timeout`. */
  timeout?: number;
  /** Cancels a receive that is still unmatched; aborting any other operation fails the communicator. */
  signal?: AbortSignal;
}

export interface OutOptions<T> extends CallOptions {
  /** Where the result goes. `data` is then never written. */
  out?: T | null;
}

export interface RootOptions {
  /** The rank that sends or gets the result; 0 by default. */
  root?: number;
}

export interface ReduceOptions<T> extends OutOptions<T> {
  /** `'sum'` by default. */
  op?: ReduceOp;
  /** Multiplies this rank's input before a sum. Each rank has its own; for integers it is a whole number. */
  scale?: number;
}

export interface ScanOptions<T> extends ReduceOptions<T> {
  /** Leaves out this rank's own data, so that rank 0 gets the operator's identity. */
  exclusive?: boolean;
}

/** A length in elements for each rank. */
export type Counts = ArrayLike<number>;

export interface CountsOptions {
  /** Uneven block lengths. */
  counts?: Counts;
}

export interface LearnedCounts {
  /** Receives the length of each rank's block. */
  countsOut?: { [rank: number]: number; length: number };
}

export interface GatherOptions<T> extends OutOptions<T>, LearnedCounts {
  /** Uneven block lengths, or `'auto'` to learn them from the senders. */
  counts?: Counts | 'auto';
}

export interface AllToAllOptions<T> extends OutOptions<T>, LearnedCounts {
  sendCounts?: Counts;
  /** `'auto'`, the default with `sendCounts`, learns them from the senders. */
  recvCounts?: Counts | 'auto';
}

/** A rank, as this one sees it. */
export interface Peer {
  readonly host: string;
  readonly pid: number;
  /** Nodes are numbered from 0, in the order of their first ranks. */
  readonly node: number;
  /** Null for a rank without a GPU. */
  readonly device: number | null;
  readonly transport: TransportName;
}

/** This rank's neighbours in a tree. The first ranks of the nodes form it, and each has its node's others as children. */
export interface TreeBranch {
  /** Null at the root. */
  readonly parent: number | null;
  readonly children: readonly number[];
}

/** How the ranks are joined. */
export interface Topology {
  /** For each channel, the ranks in the order in which the Ring algorithm passes data. */
  readonly rings: readonly (readonly number[])[];
  /** The two trees of the Tree algorithm. On one node there are none, unless Tree is what `allReduce` has to use. */
  readonly trees: readonly TreeBranch[];
  readonly path: Path;
}
