// Direct data access: every rank exchanges with every other, and each element is reduced once, in rank order.
// One-shot algorithms take one hop and reduce everything on each rank that needs it. Two-shot algorithms take two:
// each rank reduces one slice, then hands it on.
import { LOCAL, type Step } from '../plan/step.js';
import { directGreetings, greetings } from './greetings.js';
import { type Algorithm, type Blocks, type Problem, peersOf, slicesOf } from './problem.js';

function sendToAll(count: number, to: number[]): Step[] {
  return to.length > 0 ? [{ count, from: [LOCAL], to }] : [];
}

/** The first `ranks` ranks as sources. */
function inRankOrder({ rank }: Problem, ranks: number): number[] {
  return Array.from({ length: ranks }, (_, source) => (source === rank ? LOCAL : source));
}

function sendBlock({ counts, offsets }: Blocks, peer: number): Step {
  return { count: counts[peer], from: [LOCAL], input: offsets[peer], to: [peer] };
}

function receiveBlock({ counts, offsets }: Blocks, peer: number, stage: number): Step {
  return { count: counts[peer], from: [peer], to: [LOCAL], output: offsets[peer], stage };
}

/** Every rank's block in rank order, which lets lengths that are measured on arrival add up to offsets. */
function collect({ rank, outputs, size }: Problem, input: number): Step[] {
  return Array.from({ length: size }, (_, peer) => {
    const step = receiveBlock(outputs, peer, 1);
    return peer === rank ? { ...step, from: [LOCAL], input } : step;
  });
}

function reduceAll(problem: Problem, count: number, input: number): Step {
  return { count, from: inRankOrder(problem, problem.size), input, to: [LOCAL], reduces: problem.size, stage: 1 };
}

export const oneShotAllReduce: Algorithm = (problem) => [
  { count: problem.count, from: [LOCAL], to: peersOf(problem), overwritten: true },
  reduceAll(problem, problem.count, 0),
];

export const oneShotReduce: Algorithm = (problem) => {
  const { rank, root, count } = problem;
  return [rank === root ? reduceAll(problem, count, 0) : { count, from: [LOCAL], to: [root] }];
};

function twoShot(problem: Problem, wantsResult: (rank: number) => boolean): Step[] {
  const { rank, size, count } = problem;
  const slices = slicesOf(count, size);
  const peers = peersOf(problem);
  const wanted = wantsResult(rank);
  const own = slices.offsets[rank];
  const to = [...peers.filter(wantsResult), ...(wanted ? [LOCAL] : [])];
  return [
    ...peers.map((peer) => ({ ...sendBlock(slices, peer), answerAt: wanted ? slices.offsets[peer] : undefined })),
    { ...reduceAll(problem, slices.counts[rank], own), to, output: own, answers: true },
    ...(wanted ? peers.map((peer) => receiveBlock(slices, peer, 2)) : []),
  ];
}

export const twoShotAllReduce: Algorithm = (problem) => twoShot(problem, () => true);

export const twoShotReduce: Algorithm = (problem) => twoShot(problem, (rank) => rank === problem.root);

function scanOver(problem: Problem, ranks: number): Step[] {
  const { rank, count } = problem;
  const [greet, hear] = greetings(problem, (from, to) => from > to && to > 0);
  return [
    ...greet,
    { count, from: [LOCAL], to: peersOf(problem).filter((peer) => peer > rank), overwritten: true },
    { count, from: inRankOrder(problem, ranks), to: [LOCAL], reduces: problem.rank + 1, stage: 1 },
    ...hear,
  ];
}

export const scan: Algorithm = (problem) => scanOver(problem, problem.rank + 1);

export const exclusiveScan: Algorithm = (problem) => scanOver(problem, problem.rank);

export const reduceScatter: Algorithm = (problem) => {
  const { rank, inputs } = problem;
  return [
    ...peersOf(problem).map((peer) => sendBlock(inputs, peer)),
    reduceAll(problem, inputs.counts[rank], inputs.offsets[rank]),
  ];
};

export const broadcast: Algorithm = (problem) => {
  const { rank, root, count } = problem;
  const [greet, hear] = greetings(problem, (from, to) => from !== root && to !== root);
  if (rank === root) return [...greet, ...sendToAll(count, [...peersOf(problem), LOCAL])];
  return [...greet, { count, from: [root], to: [LOCAL], stage: 1 }, ...hear];
};

export const allGather: Algorithm = (problem) => [
  ...sendToAll(problem.count, peersOf(problem)),
  ...collect(problem, 0),
];

export const gather: Algorithm = (problem) => {
  const { rank, root, count } = problem;
  return rank === root ? collect(problem, 0) : [{ count, from: [LOCAL], to: [root] }];
};

export const scatter: Algorithm = (problem) => {
  const { rank, root, count, inputs } = problem;
  // Each receiver alone can tell whether its length is right, so it greets the others only once it knows.
  const greeting = greetings(problem, (from, to) => from !== root && to !== root).flat();
  if (rank !== root) return [{ count, from: [root], to: [LOCAL] }, ...greeting];
  const own = { ...sendBlock(inputs, rank), to: [LOCAL] };
  return [...peersOf(problem).map((peer) => sendBlock(inputs, peer)), own, ...greeting];
};

export const allToAll: Algorithm = (problem) => [
  ...peersOf(problem).map((peer) => sendBlock(problem.inputs, peer)),
  ...collect(problem, problem.inputs.offsets[problem.rank]),
];

export const barrier: Algorithm = (problem) => directGreetings(problem, () => true).flat();
