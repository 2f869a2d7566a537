// With nothing else pending, a call runs straight away in a fixed record, and is queued only if it does not finish
// quickly. That is the path that a program which awaits each call takes.
import { exchange as runExchange, tryAdvance } from '../engine/executor.js';
import { Direct, Outcome, Scratch } from '../engine/fixed.js';
import { PATIENCE, spin } from '../engine/waiting.js';
import { base, views } from '../memory/window.js';
import { bufferAt } from '../os/libc.js';
import { Op, State } from '../plan/layout.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { type Plan, Role } from './planner.js';
import { AUDIT_MS, HOLD_MS, queued } from './queue.js';
import type { Span } from './span.js';

const { f64, i32 } = views;
/** The executor is in another chunk of the build, and the compiler folds constants but not imports. */
const exchange = runExchange;

/** How long a promise form waits before returning, in ms. The call that it needs may be its caller's next. */
export const PROMISE_PATIENCE_MS = 0.1;

/** How often the executor looks for a message by itself, at about a nanosecond a time, unless there is no patience. */
const POLLS = 5000;

/** A send that cannot wait for its array to be read stages this much, which is quicker than being queued. */
const MAX_UNLENT_BYTES = 128 * 1024;

/** Short arrays reach the window quicker from JavaScript than through libc. Each side of a call has a tile for that. */
const enum Side {
  Input,
  Output,
}

// Not views of a shared buffer, for which `set` would copy a word at a time.
const record = new Float64Array(bufferAt(base + 8 * Direct.Record, 8 * Direct.Cells));
const tileBuffer = bufferAt(base + Scratch.Tiles, 2 * Scratch.TileBytes);

function tileAt(side: Side): number {
  return Scratch.Tiles + side * Scratch.TileBytes;
}

/** Typed as bytes, but of the array's own kind, so that `set` converts nothing. */
function tileFor({ tiles }: Plan, side: Side, { storage, length }: Span): Uint8Array {
  tiles[side] ??= new (storage.array as Uint8ArrayConstructor)(tileBuffer, side * Scratch.TileBytes, length);
  return tiles[side];
}

function copyIn(plan: Plan, span: Span): void {
  const { words } = span;
  if (words === undefined) tileFor(plan, Side.Input, span).set(span.array as Uint8Array);
  else for (let index = 0; index < words.length; index++) i32[tileAt(Side.Input) / 4 + index] = words[index];
}

function copyOut(plan: Plan, span: Span): void {
  const { words } = span;
  if (words === undefined) (span.array as Uint8Array).set(tileFor(plan, Side.Output, span));
  else for (let index = 0; index < words.length; index++) words[index] = i32[tileAt(Side.Output) / 4 + index];
}

function tryExchange({ plan, shape, input, output }: Call, turn: number, polls: number): Outcome {
  f64[Direct.Record + Op.Turn] = turn;
  f64[Direct.Record + Op.Shape] = shape;
  if (input !== undefined && input.inside === 0) copyIn(plan, input);
  const outcome = exchange(input?.inside || tileAt(Side.Input), output?.inside || tileAt(Side.Output), polls);
  if (outcome === Outcome.Finished && output !== undefined && output.inside === 0) copyOut(plan, output);
  return outcome;
}

export function runsAtOnce(call: Call): boolean {
  return queued.size === 0 && call.finish === undefined && call.cells <= Direct.Cells;
}

function advance(polls: number): Outcome {
  return tryAdvance(Direct.Record, polls);
}

function runInRecord(call: Call, turn: number, sent: boolean, polls: number, patience: number): boolean {
  call.bind(Direct.Record, turn);
  if (patience === 0 && call.plan.role === Role.Send && call.plan.bytes <= MAX_UNLENT_BYTES)
    f64[Direct.Record + Op.InputHeap] = -1;
  if (sent) {
    f64[Direct.Record + Op.State] = State.Moving;
    const middle = f64[Direct.Record + Op.Middle];
    if (middle < f64[Direct.Record + Op.End]) f64[Direct.Record + Op.Cursor] = middle;
    else f64[Direct.Record + Op.Round] = 1;
  }
  // Only a `Sync` call has full patience, and that may keep the thread until an audit is due.
  return spin(advance, polls, patience, patience === PATIENCE ? AUDIT_MS : HOLD_MS / 2);
}

let planInRecord: Plan | undefined;

/** Says whether the call has finished. If not, it has taken its turn and waits in the fixed record to be queued. */
export function runAtOnce(context: Context, call: Call, patience: number): boolean {
  const { plan } = call;
  if (plan !== planInRecord) record.set(plan.code);
  planInRecord = plan;
  const turn = plan.role === Role.Collective ? ++context.turn : 0;
  const polls = context.inThread || patience === 0 ? 0 : POLLS;
  const outcome = call.exchanges ? tryExchange(call, turn, polls) : Outcome.Waiting;
  if (outcome === Outcome.Finished) return true;
  return runInRecord(call, turn, outcome === Outcome.Moved, polls, context.inThread ? 0 : patience);
}
