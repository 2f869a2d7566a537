// Devices run the very plans that the host does, so their steps are read back from the engine's record.
import type { Plan } from '../communicator/planner.js';
import { identityOf } from '../kernels/table.js';
import { isReduction, partsOf } from '../plan/fingerprint.js';
import { Do, Flag, Op } from '../plan/layout.js';
import type { Step } from '../plan/step.js';
import { elementsOf } from './elements.js';
import { Work } from './kernels/layout.js';

/** `stage` is how many chunks the host's engine runs the step behind. */
export type PlannedStep = Required<Omit<Step, 'becomesPartial' | 'answers'>>;

export function stepsOf({ code }: Plan): PlannedStep[] {
  const steps: PlannedStep[] = [];
  for (let at: number = Op.Steps; at < code[Op.End]; ) {
    const targets = at + Do.Operands + code[at + Do.Sources];
    const end = targets + code[at + Do.Targets];
    steps.push({
      count: code[at + Do.Count],
      from: [...code.subarray(at + Do.Operands, targets)],
      to: [...code.subarray(targets, end)],
      input: code[at + Do.Input],
      output: code[at + Do.Output],
      answerAt: code[at + Do.AnswerAt],
      reduces: code[at + Do.Reduces],
      fromPartial: code[at + Do.Partials],
      toPartial: (code[at + Do.Flags] & Flag.ToPartial) !== 0,
      overwritten: (code[at + Do.Flags] & Flag.Overwritten) !== 0,
      stage: code[at + Do.Lag],
    });
    at = end;
  }
  return steps;
}

/** A program of these cells, whose first ones say what the plan's reductions do. */
export function programOf({ signature }: Plan, cells: readonly number[]): BigInt64Array {
  const { kind, type, opId } = partsOf(signature);
  const program = BigInt64Array.from(cells, (cell = 0) => BigInt(cell));
  program[Work.Type] = BigInt(type.id);
  program[Work.Operator] = BigInt(opId);
  program[Work.Width] = BigInt(type.bytes);
  if (isReduction(kind)) {
    new Uint8Array(program.buffer).set(elementsOf(type, [identityOf(type, opId)], 'op'), Work.Identity * 8);
  }
  return program;
}
