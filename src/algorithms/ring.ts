// Each rank receives from the previous rank and sends to the next. Partial results travel as accumulators.
import { LOCAL, type Step } from '../plan/step.js';
import { type Algorithm, type Blocks, greetings, type Problem, slicesOf } from './problem.js';

/** The rank so many places after this one. */
function along({ rank, size }: Problem, places: number): number {
  return (rank + places + size) % size;
}

/** Adds this rank's input to what has come through `hops` ranks, and passes that on unfinished. */
function accumulate(problem: Problem, hops: number, count: number, input: number): Step {
  const to = [along(problem, 1)];
  if (hops === 0) return { count, from: [LOCAL], input, to, becomesPartial: problem.size > 2 };
  const from = [along(problem, -1), LOCAL];
  return { count, from, input, to, reduces: hops + 1, fromPartial: hops > 1 ? 1 : 0, toPartial: true };
}

/** Each block starts after its owner and goes round to it. The last step is the owner's, and has yet to be finished. */
function reduceRound(problem: Problem, { counts, offsets }: Blocks): Step[] {
  return Array.from({ length: problem.size }, (_, hops) => {
    const block = along(problem, -1 - hops);
    return accumulate(problem, hops, counts[block], offsets[block]);
  });
}

function finishLast(steps: Step[], to: number[], output: number): Step[] {
  return steps.with(-1, { ...steps[steps.length - 1], to, output, toPartial: false });
}

/** The other ranks' blocks arrive one after another, and go on unless the next rank is where they started. */
function gatherRound(problem: Problem, { counts, offsets }: Blocks): Step[] {
  const next = along(problem, 1);
  return Array.from({ length: problem.size - 1 }, (_, hop) => {
    const block = along(problem, -1 - hop);
    const to = block === next ? [LOCAL] : [next, LOCAL];
    return { count: counts[block], from: [along(problem, -1)], to, output: offsets[block] };
  });
}

export const allReduce: Algorithm = (problem) => {
  const slices = slicesOf(problem.count, problem.size);
  const reduced = finishLast(reduceRound(problem, slices), [along(problem, 1), LOCAL], slices.offsets[problem.rank]);
  return [...reduced, ...gatherRound(problem, slices)];
};

export const reduceScatter: Algorithm = (problem) => finishLast(reduceRound(problem, problem.inputs), [LOCAL], 0);

export const allGather: Algorithm = (problem) => [
  {
    count: problem.count,
    from: [LOCAL],
    to: [along(problem, 1), LOCAL],
    output: problem.outputs.offsets[problem.rank],
  },
  ...gatherRound(problem, problem.outputs),
];

/** A chain that ends at the root. */
export const reduce: Algorithm = (problem) => {
  const { rank, size, root, count } = problem;
  const steps = [accumulate(problem, (rank - root - 1 + size) % size, count, 0)];
  return rank === root ? finishLast(steps, [LOCAL], 0) : steps;
};

/** A chain that starts at the root. */
export const broadcast: Algorithm = (problem) => {
  const { rank, size, root, count } = problem;
  const place = (member: number) => (member - root + size) % size;
  const next = along(problem, 1);
  const from = [rank === root ? LOCAL : along(problem, -1)];
  const [greet, hear] = greetings(problem, (sender, to) => place(sender) > place(to) && to !== root);
  return [greet, { count, from, to: next === root ? [LOCAL] : [next, LOCAL] }, hear];
};
