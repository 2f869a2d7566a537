// Checks of what callers pass. Each names the argument, and none has any effect.
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import {
  type DType,
  type ElementType,
  isNarrowFloat,
  OPERATORS,
  type ReduceOp,
  supports,
  TYPE_NAMED,
  TYPES,
} from '../kernels/table.js';
import { type Span, spanOf } from './span.js';
import { Stream } from './stream.js';
import type { CallOptions } from './types.js';

/** Options, as bits of the set that an operation takes. */
export const enum Takes {
  Common = 1,
  Out = 2,
  Op = 4,
  Root = 8,
  Exclusive = 16,
  Counts = 32,
  CountsOut = 64,
  PairCounts = 128,
}

/** A caller's options, with the names and the common ones checked. */
export type Options = CallOptions & Readonly<Record<string, unknown>>;

const NO_OPTIONS: Options = {};

function bitOf(name: string): number {
  switch (name) {
    case 'out':
      return Takes.Out;
    case 'op':
    case 'scale':
      return Takes.Op;
    case 'root':
      return Takes.Root;
    case 'dtype':
    case 'stream':
    case 'timeout':
    case 'signal':
      return Takes.Common;
    case 'exclusive':
      return Takes.Exclusive;
    case 'counts':
      return Takes.Counts;
    case 'countsOut':
      return Takes.CountsOut;
    case 'sendCounts':
    case 'recvCounts':
      return Takes.PairCounts;
    default:
      return 0;
  }
}

function checkCommon({ stream, timeout, signal }: Options): void {
  if (stream !== undefined && !(stream instanceof Stream)) throw invalid('stream', 'a Stream', stream);
  if (timeout !== undefined && !(typeof timeout === 'number' && timeout > 0)) {
    throw invalid('timeout', 'a positive number of milliseconds, or Infinity', timeout);
  }
  checkSignal(signal);
}

export function checkSignal(signal: unknown): asserts signal is AbortSignal | undefined {
  if (signal === undefined) return;
  if (!(signal instanceof AbortSignal)) throw invalid('signal', 'an AbortSignal', signal);
  if (signal.aborted) throw new CollectiveError('Aborted', '`signal` is already aborted', { cause: signal.reason });
}

/** Not an array or a stream, which someone used to NCCL might pass in the options' place. */
export function isOptions(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return !(ArrayBuffer.isView(value) || Array.isArray(value) || value instanceof Stream);
}

/** A misspelt option is refused: ignoring it would give a wrong result as a success. */
export function checkOptions(value: unknown, takes: number): Options {
  if (value === undefined) return NO_OPTIONS;
  if (!isOptions(value)) {
    throw invalid('options', 'an object such as { out }', value);
  }
  const options = value as Options;
  for (const name in options) {
    if ((bitOf(name) & (takes | Takes.Common)) === 0 && options[name] !== undefined) {
      throw new CollectiveError('InvalidArgument', `\`${name}\` is not an option of this operation`);
    }
  }
  if (options.stream !== undefined || options.timeout !== undefined || options.signal !== undefined)
    checkCommon(options);
  return options;
}

export function checkRank(value: unknown, name: string, size: number): number {
  if (Number.isInteger(value) && (value as number) >= 0 && (value as number) < size) return (value as number) | 0;
  throw invalid(name, `a rank from 0 to ${size - 1}`, value);
}

export function rootOf({ root }: Options, size: number): number {
  return root === undefined ? 0 : checkRank(root, 'root', size);
}

export function namedType(dtype: unknown): ElementType {
  if (typeof dtype === 'string' && Object.hasOwn(TYPE_NAMED, dtype)) return TYPE_NAMED[dtype as DType];
  throw invalid('dtype', `one of ${TYPES.map(({ name }) => name).join(', ')}`, dtype);
}

export function typeOf(span: Span, { dtype }: Options): ElementType {
  if (dtype === undefined) return span.type;
  const type = namedType(dtype);
  if (type === span.storage) return type;
  if (isNarrowFloat(type) && !span.storage.float && type.array === span.storage.array) return type;
  throw invalid('dtype', `a type that a ${span.array[Symbol.toStringTag]} stores`, dtype);
}

export function operatorOf({ op }: Options, type: ElementType): number {
  if (op === undefined || op === 'sum') return 0;
  const opId = OPERATORS.indexOf(op as ReduceOp);
  if (supports(type, opId)) return opId;
  throw invalid('op', `one of ${OPERATORS.filter((_, id) => supports(type, id)).join(', ')} for ${type.name}`, op);
}

/** NaN for none. */
export function scaleOf({ scale, op }: Options, type: ElementType): number {
  if (scale === undefined) return Number.NaN;
  if (op !== undefined && op !== 'sum') throw invalid('op', "'sum' when there is a `scale`", op);
  if (type.float ? Number.isFinite(scale) : Number.isSafeInteger(scale)) return scale as number;
  throw invalid('scale', type.float ? 'a finite number' : `a whole number for ${type.name}`, scale);
}

/** An output for `data`: it holds the same type, and `length` elements if that is given. */
export function outputOf(value: unknown, name: string, data: Span, length: number | undefined): Span {
  return checkOutput(spanOf(value, name), name, data, length);
}

export function checkOutput(out: Span, name: string, data: Span, length: number | undefined): Span {
  if (out.storage !== data.storage)
    throw invalid(name, `a ${data.array[Symbol.toStringTag]}, like the data`, out.array);
  if (length === undefined || out.length === length) return out;
  throw new CollectiveError('InvalidArgument', `\`${name}\` must have ${length} elements; it has ${out.length}`);
}

/** Refuses an overlap, unless `inner` lies exactly `offset` elements into `outer`. NaN allows none. */
export function checkOverlap(outer: Span, inner: Span, offset: number): void {
  if (!outer.overlaps(inner) || inner.address === outer.address + offset * outer.storage.bytes) return;
  throw overlapError();
}

export function overlapError(): CollectiveError {
  return new CollectiveError(
    'InvalidArgument',
    '`out` overlaps `data` in a way that is not in place; use separate memory',
  );
}

export function checkCounts(value: unknown, name: string, size: number): number[] {
  const listed = Array.isArray(value) || ArrayBuffer.isView(value);
  const counts = listed && (value as number[]).length === size ? Array.from(value as number[]) : undefined;
  if (counts?.every((count) => Number.isSafeInteger(count) && count >= 0)) return counts;
  throw invalid(name, `a list of ${size} whole numbers, one for each rank`, value);
}
