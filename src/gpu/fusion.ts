// When all the ranks of a DDA collective are in one launch, their messages need not exist. Following each from its
// sender to its receiver leaves moves that read inputs and write outputs, and touch every byte as seldom as can be.
import type { Plan } from '../communicator/planner.js';
import { partsOf } from '../plan/fingerprint.js';
import { LOCAL } from '../plan/step.js';
import { Move, Work } from './kernels/layout.js';
import { type PlannedStep, programOf, stepsOf } from './steps.js';

/** An offset in one rank's input or output. */
type Place = readonly [rank: number, offset: number];

export interface FusedMove {
  readonly count: number;
  readonly reduces: number;
  readonly sources: readonly Place[];
  readonly targets: Place[];
}

/** Undefined if the ranks' steps do not fit together, which running them on links will report. */
export function fuse(ranks: readonly (readonly PlannedStep[])[]): FusedMove[] | undefined {
  const moves = new Map<string, FusedMove>();
  const moveOf = (count: number, reduces: number, sources: Place[]) => {
    const key = JSON.stringify([count, reduces, sources]);
    const move = moves.get(key) ?? { count, reduces, sources, targets: [] };
    moves.set(key, move);
    return move;
  };
  const inboxes = ranks.map(() => ranks.map((): FusedMove[] => []));
  const left = ranks.map((steps) => [...steps]);

  const runStep = (rank: number): boolean => {
    const [step] = left[rank];
    const inbox = inboxes[rank];
    if (!step?.from.every((peer) => peer === LOCAL || inbox[peer][0]?.count === step.count)) return false;
    const { count, reduces, from, to, input, output } = step;
    const values = from.map((peer) =>
      peer === LOCAL ? moveOf(count, 0, [[rank, input]]) : (inbox[peer].shift() as FusedMove),
    );
    const sources = values.flatMap((value) => value.sources);
    const result = reduces === 0 && values.length === 1 ? values[0] : moveOf(count, reduces, sources);
    for (const peer of to) {
      if (peer === LOCAL) result.targets.push([rank, output]);
      else inboxes[peer][rank].push(result);
    }
    left[rank].shift();
    return true;
  };
  while (ranks.map((_, rank) => runStep(rank)).includes(true));

  if (left.flat().length > 0 || inboxes.flat(2).length > 0) return undefined;
  // In place, a scan must write each rank's result before the results that need fewer inputs overwrite those.
  return [...moves.values()]
    .filter(({ count, targets }) => count > 0 && targets.length > 0)
    .sort((a, b) => b.sources.length - a.sources.length);
}

interface FusedProgram {
  readonly table: BigInt64Array;
  readonly moves: readonly FusedMove[];
  readonly stride: number;
  /** The elements of the longest move, and the bytes that each of them causes to be read and written. */
  readonly count: number;
  readonly traffic: number;
}

export function fusedProgram(plans: readonly Plan[]): FusedProgram | undefined {
  const moves = fuse(plans.map(stepsOf));
  if (!moves) return undefined;
  const { bytes } = partsOf(plans[0].signature).type;
  const operands = Math.max(0, ...moves.map(({ sources, targets }) => sources.length + targets.length));
  const stride = Move.Operands + 2 * operands;
  const cells = new Array(Work.Size + moves.length * stride);
  for (const [index, { count, reduces, sources, targets }] of moves.entries()) {
    const at = Work.Size + index * stride;
    cells[at + Move.Count] = count;
    cells[at + Move.Reduces] = reduces;
    cells[at + Move.Sources] = sources.length;
    cells[at + Move.Targets] = targets.length;
    const places = [...sources, ...targets].flatMap(([rank, offset]) => [rank, offset * bytes]);
    cells.splice(at + Move.Operands, places.length, ...places);
  }
  const count = Math.max(0, ...moves.map((move) => move.count));
  return { table: programOf(plans[0], cells), moves, stride, count, traffic: operands * bytes };
}
