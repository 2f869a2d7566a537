import { views } from '../memory/window.js';
import { Op, Piece, State } from '../plan/layout.js';
import type { Options } from './arguments.js';
import type { Plan } from './planner.js';
import type { Span } from './span.js';

const { f64 } = views;

/** What an operation found out as it ran. */
export interface Arrival {
  /** The output, if the engine allocated it. */
  readonly buffer: ArrayBuffer;
  /** The length of each block received, and who sent the first. */
  readonly counts: number[];
  readonly peer: number;
}

interface List {
  readonly inputs: readonly Span[];
  readonly outputs: readonly Span[];
}

/** A call with its arguments checked: all that is needed to run it, and nothing done yet. */
export class Call {
  readonly plan: Plan;
  readonly shape: number;
  options: Options;
  readonly input: Span | undefined;
  readonly output: Span | undefined;
  /** For a list, in place of `input` and `output`. Either may be empty. */
  list: List | undefined = undefined;
  scale = Number.NaN;
  /** The cells of its record: the plan, and then the arrays of a list. */
  cells: number;
  /** It can take the executor's short cut. */
  exchanges: boolean;
  /** See `Op.Gate`. */
  gate = 0;
  /** What the caller gets, unless that has to be worked out at the end: by `read`, or by `finish` from what arrived. */
  result: unknown;
  read: (() => unknown) | undefined = undefined;
  finish: ((arrival: Arrival) => unknown) | undefined = undefined;

  constructor(plan: Plan, shape: number, options: Options, input: Span | undefined, output: Span | undefined) {
    this.plan = plan;
    this.shape = shape;
    this.options = options;
    this.input = input;
    this.output = output;
    this.result = output?.array;
    this.cells = plan.code.length;
    this.exchanges = plan.exchange && input?.reachable !== false && output?.reachable !== false;
  }

  get inputs(): readonly Span[] {
    return this.list?.inputs ?? (this.input ? [this.input] : []);
  }

  get outputs(): readonly Span[] {
    return this.list?.outputs ?? (this.output ? [this.output] : []);
  }

  /** What the caller gets once a call without `finish` has succeeded. */
  value(): unknown {
    return this.read === undefined ? this.result : this.read();
  }

  scaleBy(scale: number): void {
    this.scale = scale;
    if (!Number.isNaN(scale)) this.exchanges = false;
  }

  setList(list: List): void {
    this.list = list;
    this.cells += lengthOf(list) * Piece.Size;
    this.exchanges = false;
  }

  /** Readies a record that holds this call's plan. A rank with no output of its own leaves its input where it is. */
  bind(op: number, turn: number): void {
    const { input, output } = this;
    f64[op + Op.Shape] = this.shape;
    f64[op + Op.Turn] = turn;
    f64[op + Op.Input] = input === undefined ? 0 : input.address;
    f64[op + Op.InputHeap] = input === undefined ? -1 : input.heapOffset;
    f64[op + Op.Output] = output === undefined ? f64[op + Op.Input] : output.address;
    f64[op + Op.OutputHeap] = output === undefined ? -1 : output.heapOffset;
    f64[op + Op.Capacity] = output === undefined ? -1 : output.length;
    f64[op + Op.Scale] = this.scale;
    f64[op + Op.Gate] = this.gate;
    f64[op + Op.State] = State.New;
    f64[op + Op.Round] = 0;
    f64[op + Op.Cursor] = Op.Steps;
    f64[op + Op.Lends] = 0;
    f64[op + Op.Fault] = 0;
    f64[op + Op.PieceCount] = 0;
    if (this.list !== undefined) bindList(op, this.list);
  }
}

function lengthOf({ inputs, outputs }: List): number {
  return Math.max(inputs.length, outputs.length);
}

function bindList(op: number, list: List): void {
  const { inputs, outputs } = list;
  const width = f64[op + Op.Width];
  const pieces = lengthOf(list);
  let lendsInputs = inputs.length > 0;
  let lendsOutputs = outputs.length > 0;
  for (let index = 0, start = 0, cell = (op + f64[op + Op.End]) | 0; index < pieces; index++, cell += Piece.Size) {
    const input = inputs.length > 0 ? inputs[index] : outputs[index];
    const output = outputs.length > 0 ? outputs[index] : input;
    const inputHeap = input.heapOffset;
    const outputHeap = output.heapOffset;
    lendsInputs &&= inputHeap >= 0 || input.length === 0;
    lendsOutputs &&= outputHeap >= 0 || input.length === 0;
    f64[cell + Piece.Input] = input.address - start * width;
    f64[cell + Piece.Output] = output.address - start * width;
    f64[cell + Piece.InputHeap] = inputHeap - start * width;
    f64[cell + Piece.OutputHeap] = outputHeap - start * width;
    start += input.length;
    f64[cell + Piece.End] = start;
  }
  f64[op + Op.PieceCount] = pieces;
  f64[op + Op.InputHeap] = lendsInputs ? 0 : -1;
  f64[op + Op.OutputHeap] = lendsOutputs ? 0 : -1;
}
