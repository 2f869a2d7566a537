// Checking the arguments of a small call takes longer than running it, and programs make the same ones again and
// again. So a checked call is kept with its array, and used again if nothing about it has changed.
import { isReduction, Kind, partsOf } from '../plan/fingerprint.js';
import type { Options } from './arguments.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import type { Prepare } from './dispatch.js';
import { remembered, type Span } from './span.js';

/** Keeping a call keeps its output alive, which must not cost much. */
const MAX_KEPT_BYTES = 2 ** 20;
/** The most that the most recent call may keep alive. */
const MAX_HELD_BYTES = 16384;
const MAX_REPEATS = 16;
/** Keeping a call costs as much as checking it, in vain if it differs each time. Every so many are kept. */
const KEEP_EVERY = 7;

export interface Repeat {
  readonly context: Context;
  readonly prepare: Prepare;
  /** Its peer or its root. An array has one repeat for each of these and each operation. */
  readonly other: unknown;
  readonly data: unknown;
  /** Its `options` are a copy. */
  readonly call: Call;
  /** The options that the caller gave, in order, if it passed an object. */
  readonly names: readonly string[] | undefined;
  /** Which options the operation takes, since looking for one that is absent costs 5 ns. */
  readonly reduces: boolean;
  readonly divides: boolean;
  readonly small: boolean;
}

/** Not a typed array or a stream, which the full checks refuse. */
function isPlain(options: unknown): options is Options {
  return (options as object | null)?.constructor === Object;
}

/** By name, since an object may inherit its options or hide them from a loop. */
function copyOf(options: Options): Options {
  const { out, op, scale, dtype, exclusive, stream, timeout } = options;
  const [counts, sendCounts, recvCounts] = [options.counts, options.sendCounts, options.recvCounts].map((value) =>
    typeof value === 'object' && value !== null ? Array.from(value as number[]) : value,
  );
  return { out, op, scale, dtype, exclusive, stream, timeout, counts, sendCounts, recvCounts };
}

function areSameCounts(value: unknown, kept: unknown): boolean {
  if (value === kept) return true;
  if (!Array.isArray(kept) || !(Array.isArray(value) || ArrayBuffer.isView(value))) return false;
  for (let index = 0; index < kept.length; index++) if ((value as unknown[])[index] !== kept[index]) return false;
  return (value as unknown[]).length === kept.length;
}

function hasSameCounts(options: Options, kept: Options): boolean {
  return (
    areSameCounts(options.counts, kept.counts) &&
    areSameCounts(options.sendCounts, kept.sendCounts) &&
    areSameCounts(options.recvCounts, kept.recvCounts) &&
    options.countsOut === undefined
  );
}

function hasSameOptions({ names, call, reduces, divides }: Repeat, options: Options | undefined): boolean {
  if (options === undefined || names === undefined) return options === names;
  // Any other name may be misspelt.
  let at = 0;
  for (const name in options) {
    if (at < names.length && name === names[at]) at++;
    else if (options[name] !== undefined) return false;
  }
  const kept = call.options;
  if (options.out !== kept.out || options.dtype !== kept.dtype) return false;
  if (options.stream !== kept.stream || options.timeout !== kept.timeout || options.signal !== undefined) return false;
  if (reduces && (options.op !== kept.op || options.scale !== kept.scale || options.exclusive !== kept.exclusive))
    return false;
  return !divides || hasSameCounts(options, kept);
}

/** An array that has been detached has no elements. */
function isIntact(span: Span | undefined): boolean {
  return span === undefined || span.array.length === span.length;
}

/** Where the calls on an array are kept. A call without one, such as a barrier, is kept with its communicator. */
function repeatsFor(context: Context, data: unknown): Repeat[] | undefined {
  return data === undefined ? context.repeats : remembered.get(data as object)?.repeats;
}

function matches(repeat: Repeat, context: Context, prepare: Prepare, other: unknown): boolean {
  return repeat.prepare === prepare && repeat.other === other && repeat.context === context;
}

function indexIn(repeats: Repeat[], context: Context, prepare: Prepare, other: unknown): number {
  for (let index = 0; index < repeats.length; index++)
    if (matches(repeats[index], context, prepare, other)) return index;
  return -1;
}

/** Finding a repeat costs a tenth of a small call, so the last one is held, if its arrays are small. */
let recent: Repeat | undefined;

function find(context: Context, prepare: Prepare, data: unknown, other: unknown): Repeat | undefined {
  const repeats = repeatsFor(context, data);
  const index = repeats === undefined ? -1 : indexIn(repeats, context, prepare, other);
  if (index < 0) return undefined;
  const repeat = (repeats as Repeat[])[index];
  if (repeat.small) recent = repeat;
  return repeat;
}

export function repeated(
  context: Context,
  prepare: Prepare,
  data: unknown,
  options: unknown,
  peer: unknown,
): Call | undefined {
  if (options !== undefined && !isPlain(options)) return undefined;
  const other = peer ?? options?.root;
  const last = recent;
  const isLast = last !== undefined && last.data === data && matches(last, context, prepare, other);
  const repeat = isLast ? last : find(context, prepare, data, other);
  if (repeat === undefined) return undefined;
  const { call } = repeat;
  return hasSameOptions(repeat, options) && isIntact(call.input) && isIntact(call.output) ? call : undefined;
}

function bytesHeldBy(array: unknown): number {
  return ArrayBuffer.isView(array) ? array.buffer.byteLength : 0;
}

/** Whether it has no state of its own, and no array but the caller's. */
function canRepeat({ input, output, options, read, finish, list }: Call, data: unknown): boolean {
  // A `scale` of 0 would pass for one of -0.
  if (read || finish || list || options.signal || options.scale === 0) return false;
  if (bytesHeldBy(options.out) > MAX_KEPT_BYTES) return false;
  return [input, output].every((span) => !span || span.array === data || span.array === options.out);
}

let calls = 0;

export function keepForRepeating(
  context: Context,
  prepare: Prepare,
  data: unknown,
  call: Call,
  given: unknown,
  peer: unknown,
): void {
  if (++calls % KEEP_EVERY !== 0 || (given !== undefined && !isPlain(given))) return;
  const repeats = repeatsFor(context, data);
  if (!repeats || !canRepeat(call, data)) return;
  call.options = copyOf(call.options);
  const { kind } = partsOf(call.plan.signature);
  const other = peer ?? given?.root;
  const index = indexIn(repeats, context, prepare, other);
  repeats[index >= 0 ? index : repeats.length < MAX_REPEATS ? repeats.length : calls % MAX_REPEATS] = {
    context,
    prepare,
    other,
    data,
    call,
    names: given && Object.keys(given).filter((name) => given[name] !== undefined),
    reduces: isReduction(kind),
    divides: kind === Kind.ReduceScatter || (kind >= Kind.AllGather && kind <= Kind.AllToAll),
    small: bytesHeldBy(data) + bytesHeldBy(call.options.out) <= MAX_HELD_BYTES,
  };
  recent = undefined;
}
