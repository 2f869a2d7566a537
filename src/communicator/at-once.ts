// With nothing else pending, a call runs straight away in a fixed record, and is queued only if it does not finish
// quickly. That is the path that a program which awaits each call takes.
import { tryAdvance } from '../engine/advance.js';
import type { Elements, Exchange } from '../engine/exchange.js';
import { Direct, Fixed } from '../engine/fixed.js';
import { spin } from '../engine/waiting.js';
import { views } from '../memory/window.js';
import { Op, State } from '../plan/layout.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { type Plan, Role } from './planner.js';
import { HOLD_MS, queued as sharedQueue } from './queue.js';

const { i32, f64 } = views;
const queued = sharedQueue;

/** A few microseconds. */
const EXCHANGE_POLLS = 400;

let planInRecord: Plan | undefined;

export function runsAtOnce(call: Call): boolean {
  return queued.size === 0 && call.finish === undefined && call.list === undefined;
}

function runInRecord(context: Context, call: Call, turn: number, patience: number, sent?: Exchange): boolean {
  const { plan } = call;
  if (plan !== planInRecord) {
    f64.set(plan.code, Direct.Record);
    planInRecord = plan;
  }
  call.bind(Direct.Record, turn);
  if (sent !== undefined) {
    f64[Direct.Record + Op.State] = State.Moving;
    f64[Direct.Record + Op.Cursor] = sent.cursor;
  }
  return spin(tryAdvance, Direct.Record, context.inThread ? 0 : patience, HOLD_MS / 2);
}

/** Says whether the call has finished. If not, it has taken its turn and waits in the fixed record to be queued. */
export function runAtOnce(context: Context, call: Call, patience: number): boolean {
  const { plan, input, output } = call;
  const { exchange } = plan;
  const turn = plan.role === Role.Collective ? ++context.turn : 0;
  if (exchange === undefined || !input?.holdsBits || !output?.holdsBits || !Number.isNaN(call.scale)) {
    return runInRecord(context, call, turn, patience);
  }
  if (!exchange.send(input.array as Elements, turn)) return runInRecord(context, call, turn, patience);
  const polls = i32[Fixed.Crowded] !== 0 || context.inThread ? 1 : EXCHANGE_POLLS;
  return (
    exchange.receive(output.array as Elements, turn, polls) || runInRecord(context, call, turn, patience, exchange)
  );
}
