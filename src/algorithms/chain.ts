// Reduction in rank order with two connections for each rank. The accumulators pass from rank 0 to the last, which
// finishes them, and the result goes on round to the ranks that want it.
import { LOCAL, type Step } from '../plan/step.js';
import { type Block, reduceUp, whole } from './branch.js';
import { scatteredTo } from './circle.js';
import { greetings } from './greetings.js';
import { firstLane } from './lanes.js';
import { type Algorithm, type Problem, upTo } from './problem.js';

/** Returns what gives this rank's steps for a block that the ranks from `first` to `last` want. */
function passes(problem: Problem): (block: Block, first: number, last: number) => [Step, Step[]] {
  const { rank, size } = problem;
  const end = size - 1;
  const lane = firstLane(
    problem,
    upTo(size).map((member) => [member]),
  );
  const children = rank > 0 ? [{ place: rank - 1, isLeaf: rank === 1 }] : [];
  const branch = { parent: rank < end ? rank + 1 : undefined, children };
  return (block, first, last) => {
    const reach = first === end ? -1 : Math.min(last, end - 1);
    const next = (rank + 1) % size;
    const onward = rank === end ? reach >= 0 : rank < reach;
    const to = [...(onward ? [next] : []), ...(rank >= first && rank <= last ? [LOCAL] : [])];
    const fold = reduceUp(lane, block, branch);
    if (rank === end) return [{ ...fold, to }, []];
    const { count, output } = block;
    return [fold, rank <= reach ? [{ count, from: [(rank + end) % size], to, output }] : []];
  };
}

/** A chunk comes back after going once round, and meanwhile a rank sends those behind it. */
function pipelined(problem: Problem, first: number, last: number): Step[] {
  const [fold, returning] = passes(problem)(whole(problem.count), first, last);
  return [fold, ...returning.map((step) => ({ ...step, stage: problem.size }))];
}

export const allReduce: Algorithm = (problem) => pipelined(problem, 0, problem.size - 1);

export const reduce: Algorithm = (problem) => pipelined(problem, problem.root, problem.root);

export const reduceScatter: Algorithm = (problem) => {
  const pass = passes(problem);
  const blocks = upTo(problem.size).map((rank) => pass(scatteredTo(problem, rank), rank, rank));
  return blocks.map(([fold]) => fold).concat(blocks.flatMap(([, returning]) => returning));
};

/** Adds this rank's input to that of the ranks before it. */
function accumulate({ rank, count }: Problem, to: number[], toPartial: boolean): Step {
  const before = rank > 0 ? [rank - 1] : [];
  return { count, from: [...before, LOCAL], fromPartial: before.length, reduces: rank + 1, to, toPartial };
}

function greeted(problem: Problem, steps: Step[]): Step[] {
  const [greet, hear] = greetings(problem, (from, to) => from > to && to > 0);
  return [...greet, ...steps.map((step) => ({ ...step, becomesPartial: true })), ...hear];
}

export const scan: Algorithm = (problem) => {
  const { rank, size } = problem;
  return greeted(problem, [accumulate(problem, rank < size - 1 ? [rank + 1, LOCAL] : [LOCAL], true)]);
};

/** Each rank sends the next its result, and before that the same as accumulators, if the next has to add to them. */
export const exclusiveScan: Algorithm = (problem) => {
  const { rank, size, count } = problem;
  const steps: Step[] = [];
  if (rank < size - 2) {
    const finish = { count, from: [rank], fromPartial: 1, reduces: rank + 1, to: [rank + 1] };
    steps.push(accumulate(problem, [rank + 1, rank], true), finish);
  } else if (rank < size - 1) steps.push(accumulate(problem, [rank + 1], false));
  steps.push(rank > 0 ? { count, from: [rank - 1], to: [LOCAL] } : { count, from: [], to: [LOCAL], reduces: 1 });
  return greeted(problem, steps);
};
