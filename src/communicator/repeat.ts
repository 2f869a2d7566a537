// Checking the arguments of a small call takes longer than running it, and programs make the same ones again and
// again. So a checked call is kept with its array, and used again if nothing about it has changed.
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
  /** Its options, in the caller's order. Lists of counts are copies. */
  readonly names: readonly string[];
  readonly values: readonly unknown[];
  readonly call: Call;
  readonly data: unknown;
  readonly small: boolean;
}

/** Other objects may have options that a loop does not see. */
function isPlain(options: unknown): options is Options {
  return (options as object | null | undefined)?.constructor === Object;
}

function isSameList(value: unknown, kept: unknown): boolean {
  if (!Array.isArray(kept) || (value as unknown[] | undefined)?.length !== kept.length) return false;
  if (!Array.isArray(value) && !ArrayBuffer.isView(value)) return false;
  for (let index = 0; index < kept.length; index++) if ((value as unknown[])[index] !== kept[index]) return false;
  return true;
}

function hasSameOptions({ names, values }: Repeat, options: Options | undefined): boolean {
  let at = 0;
  if (options !== undefined) {
    for (const name in options) {
      if (at === names.length || name !== names[at]) return false;
      const value = options[name];
      if (value !== values[at] && !isSameList(value, values[at])) return false;
      at++;
    }
  }
  return at === names.length;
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

function bytesHeldBy(array: unknown): number {
  return ArrayBuffer.isView(array) ? array.buffer.byteLength : 0;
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
  const repeat =
    last !== undefined && last.data === data && matches(last, context, prepare, other)
      ? last
      : find(context, prepare, data, other);
  if (repeat === undefined) return undefined;
  const { call } = repeat;
  return hasSameOptions(repeat, options) && isIntact(call.input) && isIntact(call.output) ? call : undefined;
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
  // Not the caller's own options, which it may change.
  const options = { ...given };
  call.options = options;
  const entries = Object.entries(options);
  const copy = (name: string, value: unknown) =>
    /ounts$/.test(name) && typeof value === 'object' && value ? Array.from(value as number[]) : value;
  const other = peer ?? given?.root;
  const index = indexIn(repeats, context, prepare, other);
  const small = bytesHeldBy(data) + bytesHeldBy(options.out) <= MAX_HELD_BYTES;
  const repeat = {
    context,
    prepare,
    other,
    call,
    data,
    small,
    names: Object.keys(options),
    values: entries.map(([name, value]) => copy(name, value)),
  };
  repeats[index >= 0 ? index : repeats.length < MAX_REPEATS ? repeats.length : calls % MAX_REPEATS] = repeat;
}
