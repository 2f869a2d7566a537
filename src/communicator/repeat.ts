// Checking the arguments of a small all-reduce takes as long as running it, and programs make the same one again and
// again. So the checked call is kept with its array, and used again if nothing about it has changed.
import { isOptions, NO_OPTIONS, type Options } from './arguments.js';
import { Call } from './call.js';
import type { Context } from './context.js';
import { openGroup } from './group.js';
import { type Span, remembered as sharedSpans } from './span.js';

const remembered = sharedSpans;

/** Keeping a call keeps its output alive, which must not cost much. */
const MAX_KEPT_BYTES = 2 ** 20;

/** The largest buffer that may stay alive as the most recent one. */
const MAX_HELD_BYTES = 8192;

export interface Repeat {
  readonly context: Context;
  readonly call: Call;
  readonly output: Span;
  readonly out: unknown;
  readonly op: unknown;
  readonly dtype: unknown;
  /** How many of those three were given. */
  readonly given: number;
  readonly small: boolean;
}

function hasOthers(options: Options, given: number): boolean {
  let names = 0;
  for (const _ in options) names++;
  return names !== given || (options.scale ?? options.stream ?? options.timeout ?? options.signal) !== undefined;
}

export function keepForRepeating(context: Context, { plan, shape, options, input, output, read }: Call): void {
  if (!input || !output || read || context.watched || remembered.get(input.array) !== input) return;
  const { out, op, dtype } = options;
  const given = Number(out !== undefined) + Number(op !== undefined) + Number(dtype !== undefined);
  if (hasOthers(options, given) || (output !== input && output.array.buffer.byteLength > MAX_KEPT_BYTES)) return;
  const small = input.array.buffer.byteLength <= MAX_HELD_BYTES;
  // Not the caller's options, which it may change.
  input.repeat = {
    context,
    call: new Call(plan, shape, NO_OPTIONS, input, output),
    output,
    out,
    op,
    dtype,
    given,
    small,
  };
}

/** Looking in a map costs 10 ns, so the last array that was found there is held, if it is small. */
let recent: Span | undefined;

function find(data: unknown): Span | undefined {
  const span = remembered.get(data as object);
  if (span?.repeat?.small) recent = span;
  return span;
}

export function repeated(context: Context, data: unknown, given: unknown = NO_OPTIONS): Call | undefined {
  const span = recent !== undefined && recent.array === data ? recent : find(data);
  const repeat = span?.repeat;
  if (repeat?.context !== context || context.refusal !== undefined || openGroup() !== undefined) return undefined;
  if (!isOptions(given)) return undefined;
  const options = given as Options;
  if (options.out !== repeat.out || options.op !== repeat.op || options.dtype !== repeat.dtype) return undefined;
  // An array that has been detached has no elements.
  const { length, array } = span as Span;
  if (array.length !== length || repeat.output.array.length !== length) return undefined;
  return hasOthers(options, repeat.given) ? undefined : repeat.call;
}
