import { accumulatorBytes, kernelId } from '../kernels/table.js';
import { partsOf } from './fingerprint.js';
import { Do, Flag, Op } from './layout.js';
import { ANY, LOCAL, type Step } from './step.js';

/** What lowering needs besides the steps. All of it is the same on every rank that a message joins. */
interface Target {
  readonly signature: number;
  readonly size: number;
  readonly channels: number;
  /** The most bytes in one message, and the most that travel inside a mailbox. */
  readonly messageBytes: number;
  readonly inlineBytes: number;
  /** The lengths to receive are known only on arrival. */
  readonly measured: boolean;
  /** Ranks outnumber cores. */
  readonly crowded: boolean;
}

const isPeer = (operand: number) => operand !== LOCAL;

/**
 * Below this, copying data to staging is quicker than waiting to hear that it has been read. On shared cores that wait
 * takes context switches, which a rank that only sends could otherwise do without.
 */
function minLentBytes(steps: readonly Step[], crowded: boolean): number {
  if (!crowded) return 16 * 1024;
  return steps.some(({ from }) => from.some(isPeer)) ? 64 * 1024 : 512 * 1024;
}

const MAX_ANSWERED_INLINE_BYTES = 512;

function flagsOf(step: Step, size: number, minLent: number): number {
  const answered = step.answerAt !== undefined;
  return (
    (step.toPartial ? Flag.ToPartial : 0) |
    (answered ? Flag.OffersOutput : 0) |
    // With more ranks an answer goes to several, and is better staged once by its sender.
    (answered && size === 2 ? Flag.OffersSlot : 0) |
    (step.answers ? Flag.Answers : 0) |
    (step.overwritten ? Flag.Overwritten : 0) |
    (answered || step.count >= minLent ? Flag.Lends : 0)
  );
}

const isDistinct = (ranks: number[]) => new Set(ranks).size === ranks.length;

/** A step that copies the input both to peers and to the output, as two. */
function splitCopy(step: Step): Step[] {
  const both = step.to.length > 1 && step.to.includes(LOCAL) && !step.from.some(isPeer) && !step.reduces;
  return both
    ? [
        { ...step, to: step.to.filter(isPeer) },
        { ...step, to: [LOCAL] },
      ]
    : [step];
}

/**
 * An exchange sends each peer at most one piece of the input, and then makes the output from at most one message from
 * each. Gives its steps that send, and the rest.
 */
function asExchange(whole: readonly Step[]): [Step[], Step[]] | undefined {
  const steps = whole.flatMap(splitCopy);
  const middle = steps.findIndex(({ from, to, reduces }) => from.some(isPeer) || to.includes(LOCAL) || reduces);
  const [sends, rest] = middle < 0 ? [steps, []] : [steps.slice(0, middle), steps.slice(middle)];
  const sources = rest.flatMap(({ from }) => from.filter(isPeer));
  if (steps.length === 0 || sources.includes(ANY) || rest.some(({ to }) => to.some(isPeer))) return undefined;
  return isDistinct(sources) && isDistinct(sends.flatMap(({ to }) => to)) ? [sends, rest] : undefined;
}

/**
 * Turns one rank's steps into the record that the engine runs. Its size does not depend on the length of the data:
 * the engine cuts steps into chunks as it goes.
 */
export function lower(given: readonly Step[], target: Target): Float64Array {
  const { type, opId } = partsOf(target.signature);
  const partialWidth = accumulatorBytes(type, opId);
  const partial = given.some((step) => step.fromPartial || step.toPartial || step.becomesPartial);
  const chunk = Math.floor(target.messageBytes / (partial ? partialWidth : type.bytes));
  const longest = given.reduce((most, { count }) => Math.max(most, count), 0);
  const pipelined = target.measured || longest > chunk;
  // Data in a mailbox cannot be answered in place.
  const answered = given.some((step) => step.answers);
  const inlineBytes = Math.min(target.inlineBytes, answered ? MAX_ANSWERED_INLINE_BYTES : Infinity);
  const exchange = !partial && !pipelined && longest * type.bytes <= inlineBytes ? asExchange(given) : undefined;
  const steps = exchange?.flat() ?? given;
  const firstLanding = target.measured ? steps.find((step) => step.to.includes(LOCAL)) : undefined;
  const minLent = minLentBytes(steps, target.crowded) / type.bytes;

  const cells: number[] = new Array(Op.Steps).fill(0);
  if (exchange) cells[Op.Middle] = cells.length;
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
    emit(step, flagsOf(step, target.size, minLent));
    if (step === exchange?.[0].at(-1)) cells[Op.Middle] = cells.length;
  }

  cells[Op.Signature] = target.signature;
  cells[Op.Kernel] = kernelId(type, opId);
  cells[Op.Width] = type.bytes;
  cells[Op.PartialWidth] = partialWidth;
  cells[Op.Chunk] = chunk;
  cells[Op.InlineBytes] = inlineBytes;
  cells[Op.Rounds] = rounds;
  cells[Op.End] = cells.length;
  cells[Op.Channels] = target.channels;
  return new Float64Array(cells);
}
