// The collectives that divide data into a block for each rank.
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { TYPE_NAMED } from '../kernels/table.js';
import { Kind, PAIRWISE, shapeOfLengths, signatureOf } from '../plan/fingerprint.js';
import {
  checkCounts,
  checkOptions,
  checkOverlap,
  type Options,
  operatorOf,
  outputOf,
  rootOf,
  scaleOf,
  Takes,
  typeOf,
} from './arguments.js';
import { Call } from './call.js';
import type { Context } from './context.js';
import type { Division, Plan } from './planner.js';
import { freshSpan, type Span, spanOf } from './span.js';

/** A block for each rank: a length that they all have, or each one's. */
type Lengths = number | readonly number[];

/** The elements before a rank's block. */
function before(lengths: Lengths, rank: number): number {
  return typeof lengths === 'number' ? lengths * rank : lengths.slice(0, rank).reduce((sum, length) => sum + length, 0);
}

function lengthOf(lengths: Lengths, rank: number): number {
  return typeof lengths === 'number' ? lengths : lengths[rank];
}

/** Counts that are all equal are the same call as none. */
function lengthsOf(value: unknown, name: string, size: number): Lengths {
  const counts = checkCounts(value, name, size);
  return counts.every((count) => count === counts[0]) ? counts[0] : counts;
}

/** How `data` divides among the ranks. */
function divide(data: Span, counts: unknown, name: string, size: number): Lengths {
  if (counts === undefined) {
    if (data.length % size === 0) return data.length / size;
    const message = `\`data\` has ${data.length} elements, which do not divide among ${size} ranks; give \`${name}\``;
    throw new CollectiveError('InvalidArgument', message);
  }
  const lengths = lengthsOf(counts, name, size);
  if (before(lengths, size) === data.length) return lengths;
  throw invalid(name, `lengths that add up to the ${data.length} elements of \`data\``, counts);
}

function checkOwnLength(lengths: Lengths, name: string, rank: number, length: number): void {
  if (lengthOf(lengths, rank) !== length)
    throw invalid(`${name}[${rank}]`, `${length}, this rank's own length`, lengthOf(lengths, rank));
}

function shapeOf(lengths: Lengths): number {
  return typeof lengths === 'number' ? lengths : shapeOfLengths(lengths);
}

function planFor({ planner, rank }: Context, signature: number, lengths: Lengths, side: keyof Division): Plan {
  if (typeof lengths === 'number') return planner.even(signature, lengths);
  return planner.uneven(signature, lengths[rank], { [side]: lengths });
}

function givenOutput({ out }: Options, data: Span, length: number | undefined): Span | undefined {
  return out === undefined || out === null ? undefined : outputOf(out, 'out', data, length);
}

function output(options: Options, data: Span, length: number): Span {
  return givenOutput(options, data, length) ?? freshSpan(data.another(length), 'out');
}

/** Checks `countsOut`, and returns what fills it once the call has succeeded. */
function countsWriter({ countsOut }: Options, size: number): (lengths: Lengths) => void {
  if (countsOut === undefined) return () => {};
  const target = countsOut as number[];
  const wideEnough = target instanceof Int32Array || target instanceof Uint32Array || target instanceof Float64Array;
  if (!(Array.isArray(countsOut) ? Object.isExtensible(countsOut) : wideEnough && target.length === size)) {
    throw invalid(
      'countsOut',
      `an array, or an Int32Array, Uint32Array or Float64Array of ${size} elements`,
      countsOut,
    );
  }
  return (lengths) => {
    if (Array.isArray(target)) target.length = size;
    for (let rank = 0; rank < size; rank++) target[rank] = lengthOf(lengths, rank);
  };
}

/** Has a call whose lengths are known fill `countsOut` too. */
function withCountsOut(call: Call, size: number, lengths: Lengths): Call {
  if (call.options.countsOut === undefined) return call;
  const write = countsWriter(call.options, size);
  call.read = () => {
    write(lengths);
    return call.result;
  };
  return call;
}

/** A call that learns its lengths on arrival. An `out` may be longer than the result, which is then a view of it. */
function measured(
  context: Context,
  signature: number,
  options: Options,
  data: Span,
  own: number,
  inputs?: number[],
): Call {
  const write = countsWriter(options, context.size);
  const out = givenOutput(options, data, undefined);
  if (out) checkOverlap(out, data, Number.NaN);
  const call = new Call(context.planner.measured(signature, own, inputs), PAIRWISE, options, data, out);
  call.finish = ({ buffer, counts }) => {
    write(counts);
    if (!out) return data.another(buffer);
    const total = before(counts, counts.length);
    return total === out.length ? out.array : out.array.subarray(0, total);
  };
  return call;
}

export function gathering(context: Context, kind: Kind, value: unknown, options: Options): Call {
  const { rank, size } = context;
  const data = spanOf(value, 'data');
  const root = rootOf(options, size);
  const signature = signatureOf(kind, typeOf(data, options), 0, root);
  const auto = options.counts === 'auto';
  const lengths = auto || options.counts === undefined ? data.length : lengthsOf(options.counts, 'counts', size);
  checkOwnLength(lengths, 'counts', rank, data.length);

  if (kind === Kind.Gather && rank !== root) {
    const call = new Call(context.planner.even(signature, data.length), PAIRWISE, options, data, undefined);
    call.result = null;
    return call;
  }
  if (auto) return measured(context, signature, options, data, data.length);
  const out = output(options, data, before(lengths, size));
  checkOverlap(out, data, before(lengths, rank));
  const shape = kind === Kind.Gather ? PAIRWISE : shapeOf(lengths);
  return withCountsOut(
    new Call(planFor(context, signature, lengths, 'outputs'), shape, options, data, out),
    size,
    lengths,
  );
}

export function allGather(context: Context, data: unknown, options: unknown): Call {
  return gathering(context, Kind.AllGather, data, checkOptions(options, Takes.Out | Takes.Counts | Takes.CountsOut));
}

export function gather(context: Context, data: unknown, options: unknown): Call {
  const takes = Takes.Out | Takes.Root | Takes.Counts | Takes.CountsOut;
  return gathering(context, Kind.Gather, data, checkOptions(options, takes));
}

function scattering(context: Context, kind: Kind, value: unknown, options: Options): Call {
  const { rank, size } = context;
  const data = spanOf(value, 'data');
  const type = typeOf(data, options);
  const signature = signatureOf(kind, type, operatorOf(options, type), rootOf(options, size));
  const scale = scaleOf(options, type);
  const lengths = divide(data, options.counts, 'counts', size);
  const out = output(options, data, lengthOf(lengths, rank));
  checkOverlap(data, out, before(lengths, rank));
  const shape = kind === Kind.Scatter ? PAIRWISE : shapeOf(lengths);
  const call = new Call(planFor(context, signature, lengths, 'inputs'), shape, options, data, out);
  call.scaleBy(scale);
  return call;
}

export function reduceScatter(context: Context, data: unknown, options: unknown): Call {
  return scattering(context, Kind.ReduceScatter, data, checkOptions(options, Takes.Out | Takes.Op | Takes.Counts));
}

export function scatter(context: Context, data: unknown, given: unknown): Call {
  const { rank, size } = context;
  const options = checkOptions(given, Takes.Out | Takes.Root | Takes.Counts);
  const root = rootOf(options, size);
  if (rank === root) return scattering(context, Kind.Scatter, data, options);
  const out = spanOf(options.out, 'out');
  if (options.counts !== undefined)
    checkOwnLength(lengthsOf(options.counts, 'counts', size), 'counts', rank, out.length);
  const plan = context.planner.even(signatureOf(Kind.Scatter, typeOf(out, options), 0, root), out.length);
  return new Call(plan, PAIRWISE, options, undefined, out);
}

export function allToAll(context: Context, value: unknown, given: unknown): Call {
  const { rank, size, planner } = context;
  const options = checkOptions(given, Takes.Out | Takes.PairCounts | Takes.CountsOut);
  const { sendCounts, recvCounts = sendCounts === undefined ? undefined : 'auto' } = options;
  const data = spanOf(value, 'data');
  const signature = signatureOf(Kind.AllToAll, typeOf(data, options), 0, 0);
  const sent = divide(data, sendCounts, 'sendCounts', size);
  const own = lengthOf(sent, rank);
  const listed = (lengths: Lengths) => Array.from({ length: size }, (_, peer) => lengthOf(lengths, peer));
  if (recvCounts === 'auto') return measured(context, signature, options, data, own, listed(sent));

  const even = recvCounts === undefined;
  const received = even ? sent : lengthsOf(recvCounts, 'recvCounts', size);
  checkOwnLength(received, 'recvCounts', rank, own);
  const out = output(options, data, before(received, size));
  checkOverlap(out, data, Number.NaN);
  const plan = even
    ? planner.even(signature, own)
    : planner.uneven(signature, own, { inputs: listed(sent), outputs: listed(received) });
  return withCountsOut(new Call(plan, even ? own : PAIRWISE, options, data, out), size, received);
}

function empty(context: Context, kind: Kind, options: Options): Call {
  return new Call(context.planner.even(signatureOf(kind, TYPE_NAMED.uint8, 0, 0), 0), 0, options, undefined, undefined);
}

export function barrier(context: Context, _data: unknown, options: unknown): Call {
  return empty(context, Kind.Barrier, checkOptions(options, 0));
}

/** Stands in for a collective that was refused, so that it uses up its turn. */
export function refused(context: Context): Call {
  return empty(context, Kind.Refused, {});
}
