// With nothing else pending, a call runs straight away in a fixed record, and is queued only if it does not finish
// quickly. That is the path that a program which awaits each call takes.
import { exchange as runExchange, stepAfter, tryAdvance } from '../engine/executor.js';
import { Direct, Outcome, Scratch } from '../engine/fixed.js';
import { spin } from '../engine/waiting.js';
import { base, views } from '../memory/window.js';
import { bufferAt } from '../os/libc.js';
import { partsOf } from '../plan/fingerprint.js';
import { Op, State } from '../plan/layout.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { type Plan, Role } from './planner.js';
import { HOLD_MS, queued as sharedQueue } from './queue.js';
import type { Span } from './span.js';

const { f64 } = views;
const queued = sharedQueue;
const exchange = runExchange;

/** How often the executor looks for a message by itself, at about a nanosecond a time, for each ms of patience. */
const POLLS_PER_MS = 250_000;
const MAX_POLLS = 5000;

/** Any typed array, for copying to one of its own kind. */
type Elements = Uint8Array;

/** Up to this many elements a loop beats `set`, provided that it only ever sees a few kinds of array. */
const LOOP_ELEMENTS = 8;
const LOOP_TYPES = ['float32', 'float64', 'int32'];

// Not a shared buffer, for which `set` would copy a word at a time.
const tileBuffer = bufferAt(base + Scratch.Tiles, Scratch.TileBytes);

let planInRecord: Plan | undefined;
/** For that plan, if it is an exchange: small arrays reach the window quicker from JavaScript than through libc. */
let tile: Elements = new Uint8Array(0);
let loops = false;

function load(plan: Plan): void {
  f64.set(plan.code, Direct.Record);
  planInRecord = plan;
  if (!plan.exchange) return;
  const { type } = partsOf(plan.signature);
  tile = new (type.array as Uint8ArrayConstructor)(tileBuffer, 0, plan.count);
  loops = plan.count <= LOOP_ELEMENTS && LOOP_TYPES.includes(type.name);
}

function copy(source: Elements, target: Elements): void {
  if (!loops) return target.set(source);
  for (let index = tile.length - 1; index >= 0; index--) target[index] = source[index];
}

function tryExchange(input: Span, output: Span, turn: number, polls: number): Outcome {
  if (input.inside !== 0 && output.inside !== 0) return exchange(input.inside, output.inside, turn, polls);
  if (!input.holdsBits || !output.holdsBits) return Outcome.Waiting;
  copy(input.array as Elements, tile);
  const outcome = exchange(Scratch.Tiles, Scratch.Tiles, turn, polls);
  if (outcome === Outcome.Finished) copy(tile, output.array as Elements);
  return outcome;
}

export function runsAtOnce(call: Call): boolean {
  return (
    queued.size === 0 && call.finish === undefined && call.list === undefined && call.plan.code.length <= Direct.Cells
  );
}

function advance(polls: number): Outcome {
  return tryAdvance(Direct.Record, polls);
}

function runInRecord(call: Call, turn: number, sent: boolean, polls: number, patience: number): boolean {
  call.bind(Direct.Record, turn);
  if (sent) {
    f64[Direct.Record + Op.State] = State.Moving;
    f64[Direct.Record + Op.Cursor] = stepAfter(Direct.Record + Op.Steps) - Direct.Record;
  }
  return spin(advance, polls, patience, HOLD_MS / 2);
}

/** Says whether the call has finished. If not, it has taken its turn and waits in the fixed record to be queued. */
export function runAtOnce(context: Context, call: Call, patience: number): boolean {
  const { plan, input, output } = call;
  if (plan !== planInRecord) load(plan);
  const turn = plan.role === Role.Collective ? ++context.turn : 0;
  const polls = context.inThread ? 0 : Math.min(MAX_POLLS, patience * POLLS_PER_MS);
  const exchanges = plan.exchange && Number.isNaN(call.scale);
  const outcome = exchanges ? tryExchange(input as Span, output as Span, turn, polls) : Outcome.Waiting;
  if (outcome === Outcome.Finished) return true;
  return runInRecord(call, turn, outcome === Outcome.Moved, polls, context.inThread ? 0 : patience);
}
