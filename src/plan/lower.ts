import { accumulatorBytes, kernelId } from '../kernels/table.js';
import { partsOf } from './fingerprint.js';
import { Do, Flag, Op } from './layout.js';
import { ANY, LOCAL, type Step } from './step.js';

/** What lowering needs besides the steps. All of it is the same on every rank that a message joins. */
export interface Target {
  readonly signature: number;
  readonly size: number;
  readonly channels: number;
  /** The most bytes in one message, and the most that travel inside a mailbox. */
  readonly messageBytes: number;
  readonly inlineBytes: number;
  /** The lengths to receive are known only on arrival. */
  readonly measured: boolean;
}

/** Below this, copying data to staging is quicker than waiting to hear that it has been read. */
const MIN_LENT_BYTES = 16384;

const MAX_ANSWERED_INLINE_BYTES = 512;

function flagsOf(step: Step, size: number, width: number): number {
  const answered = step.answerAt !== undefined;
  return (
    (step.toPartial ? Flag.ToPartial : 0) |
    (answered ? Flag.OffersOutput : 0) |
    // With more ranks an answer goes to several, and is better staged once by its sender.
    (answered && size === 2 ? Flag.OffersSlot : 0) |
    (step.answers ? Flag.Answers : 0) |
    (step.overwritten ? Flag.Overwritten : 0) |
    (answered || step.count * width >= MIN_LENT_BYTES ? Flag.Lends : 0)
  );
}

/**
 * Turns one rank's steps into the record that the engine runs. Its size does not depend on the length of the data:
 * the engine cuts steps into chunks as it goes.
 */
export function lower(steps: readonly Step[], target: Target): Float64Array {
  const { type, opId } = partsOf(target.signature);
  const partialWidth = accumulatorBytes(type, opId);
  const partial = steps.some((step) => step.fromPartial || step.toPartial || step.becomesPartial);
  const chunk = Math.floor(target.messageBytes / (partial ? partialWidth : type.bytes));
  const pipelined = target.measured || steps.some((step) => step.count > chunk);
  const firstLanding = target.measured ? steps.find((step) => step.to.includes(LOCAL)) : undefined;

  const cells: number[] = new Array(Op.Steps).fill(0);
  let rounds = 0;
  const emit = (step: Step, flags: number) => {
    const at = cells.length;
    const lag = pipelined ? (step.stage ?? 0) : 0;
    for (let cell = 0; cell < Do.Operands; cell++) cells.push(0);
    for (const rank of step.from) cells.push(rank);
    for (const rank of step.to) cells.push(rank);
    cells[at + Do.Count] = step.count;
    cells[at + Do.Lag] = lag;
    cells[at + Do.Flags] = flags;
    cells[at + Do.Input] = step.input ?? 0;
    cells[at + Do.Output] = step.output ?? 0;
    cells[at + Do.AnswerAt] = step.answerAt ?? 0;
    cells[at + Do.Reduces] = step.reduces ?? 0;
    cells[at + Do.Partials] = step.fromPartial ?? 0;
    cells[at + Do.Sources] = step.from.length;
    cells[at + Do.Targets] = step.to.length;
    rounds = Math.max(rounds, lag + Math.max(1, Math.ceil(step.count / chunk)));
  };
  for (const step of steps) {
    const pause: Step = { count: 0, from: [], to: [], stage: step.stage };
    if (step.from.includes(ANY)) emit(pause, Flag.Chooses);
    if (step === firstLanding) emit(pause, Flag.Measures);
    emit(step, flagsOf(step, target.size, type.bytes));
  }

  cells[Op.Signature] = target.signature;
  cells[Op.Kernel] = kernelId(type, opId);
  cells[Op.Width] = type.bytes;
  cells[Op.PartialWidth] = partialWidth;
  cells[Op.Chunk] = chunk;
  // Data in a mailbox cannot be answered in place.
  const answered = steps.some((step) => step.answers);
  cells[Op.InlineBytes] = Math.min(target.inlineBytes, answered ? MAX_ANSWERED_INLINE_BYTES : Infinity);
  cells[Op.Rounds] = rounds;
  cells[Op.End] = cells.length;
  cells[Op.Channels] = target.channels;
  return Float64Array.from(cells);
}
