// The collectives whose result has the length of their data: allReduce, reduce, scan and broadcast.
import { invalid } from '../errors/invalid.js';
import { OPERATORS } from '../kernels/table.js';
import { Kind, signatureOf } from '../plan/fingerprint.js';
import {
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
import { checkList } from './lists.js';
import { isDeviceData, remember, Span, spanOf } from './span.js';

/** `data` gives the type; `length` is that of the whole list, if there is one. */
function callOf(
  context: Context,
  kind: Kind,
  options: Options,
  data: Span,
  out: Span,
  length: number,
  shape: number,
): Call {
  const type = typeOf(data, options);
  const root = rootOf(options, context.size);
  const opId = operatorOf(options, type);
  if (kind === Kind.ExclusiveScan && OPERATORS[opId] === 'avg') {
    throw invalid('op', "other than 'avg' in an exclusive scan, where rank 0 has nothing to average", options.op);
  }
  const scale = scaleOf(options, type);
  const plan = context.planner.even(signatureOf(kind, type, opId, root), length);

  const isRoot = context.rank === root;
  const reads = isRoot || kind !== Kind.Broadcast;
  const writes = kind === Kind.Reduce ? isRoot : !(kind === Kind.Broadcast && isRoot && out.address === data.address);
  const call = new Call(plan, shape, options, reads ? data : undefined, writes ? out : undefined);
  call.scaleBy(scale);
  call.result = kind === Kind.Reduce && !isRoot ? null : out.array;
  return call;
}

function onArray(context: Context, kind: Kind, value: unknown, options: Options): Call {
  const data = spanOf(value, 'data');
  const { length } = data;
  const out = options.out === undefined || options.out === null ? data : outputOf(options.out, 'out', data, length);
  checkOverlap(data, out, 0);
  return callOf(context, kind, options, data, out, length, length);
}

function onList(context: Context, kind: Kind, list: unknown[], options: Options): Call {
  const { inputs, outputs, total, shape } = checkList(list, options);
  const single = callOf(context, kind, options, inputs[0], outputs[0], total, shape);
  const call = new Call(single.plan, shape, options, undefined, undefined);
  const isResult = single.result !== null;
  call.setList({
    inputs: single.input ? inputs : [],
    outputs: single.output || (isResult && outputs !== inputs) ? outputs : [],
  });
  call.scaleBy(single.scale);
  call.result = isResult ? (options.out ?? list) : null;
  return call;
}

/** Single numbers are common and an array for each would cost more than the collective, so those are reused. */
const spareCells: Span[] = [];

function newCell(): Span {
  const span = new Span(new Float64Array(1), 'data');
  remember(span);
  return span;
}

function onNumbers(context: Context, kind: Kind, value: number | bigint | unknown[], options: Options): Call {
  if (options.out !== undefined && options.out !== null)
    throw invalid('out', 'absent when `data` is not a typed array', options.out);
  let span: Span;
  let read: () => unknown;
  if (typeof value === 'number') {
    span = spareCells.pop() ?? newCell();
    const cell = span.array as Float64Array;
    cell[0] = value;
    read = () => {
      spareCells.push(span);
      return cell[0];
    };
  } else if (typeof value === 'bigint') {
    if (BigInt.asIntN(64, value) !== value) throw invalid('data', 'a bigint that fits in int64', value);
    const cell = BigInt64Array.of(value);
    span = new Span(cell, 'data');
    read = () => cell[0];
  } else {
    const wrong = value.findIndex((element) => typeof element !== 'number');
    if (wrong >= 0) throw invalid(`data[${wrong}]`, 'a number, like the first', value[wrong]);
    const cells = Float64Array.from(value as number[]);
    span = new Span(cells, 'data');
    read = () => Array.from(cells);
  }
  const call = callOf(context, kind, options, span, span, span.length, span.length);
  if (call.result !== null) call.read = read;
  return call;
}

function onAny(context: Context, kind: Kind, data: unknown, options: Options): Call {
  if (ArrayBuffer.isView(data)) return onArray(context, kind, data, options);
  if (typeof data === 'number' || typeof data === 'bigint') return onNumbers(context, kind, data, options);
  if (isDeviceData(data)) return onArray(context, kind, data, options);
  if (!Array.isArray(data)) throw invalid('data', 'a typed array, a number, a bigint or a list', data);
  if (data.length === 0 || typeof data[0] === 'number') return onNumbers(context, kind, data, options);
  return onList(context, kind, data, options);
}

export function allReduce(context: Context, data: unknown, options: unknown): Call {
  return onAny(context, Kind.AllReduce, data, checkOptions(options, Takes.Out | Takes.Op));
}

export function reduce(context: Context, data: unknown, options: unknown): Call {
  return onAny(context, Kind.Reduce, data, checkOptions(options, Takes.Out | Takes.Op | Takes.Root));
}

export function scan(context: Context, data: unknown, given: unknown): Call {
  const options = checkOptions(given, Takes.Out | Takes.Op | Takes.Exclusive);
  const { exclusive = false } = options;
  if (typeof exclusive !== 'boolean') throw invalid('exclusive', 'true or false', exclusive);
  return onAny(context, exclusive ? Kind.ExclusiveScan : Kind.Scan, data, options);
}

export function broadcast(context: Context, data: unknown, given: unknown): Call {
  const options = checkOptions(given, Takes.Out | Takes.Root);
  // A receiver with an `out` has no use for `data`.
  const unused = data === null && context.rank !== rootOf(options, context.size);
  return onAny(context, Kind.Broadcast, unused ? (options.out ?? data) : data, options);
}
