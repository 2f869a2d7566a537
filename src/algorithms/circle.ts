// The nodes stand in a circle, each the root of a tree for its own block. All the trees have one shape, turned, so at
// every step each node sends one block and all send the same distance.
//
// The shape has a width, a power of two. The nodes nearer to the root than that form a binomial tree, and the others
// hang from those in chains. No more blocks than the width are ever on their way from one node. A width of 1 is a ring.
import type { Step } from '../plan/step.js';
import { type Block, type Branch, copyDown, divide, reduceUp, turnRound } from './branch.js';
import { interleave, type Lane } from './lanes.js';
import { type Problem, powerOfTwoIn, upTo } from './problem.js';

/** Steps for one lane, given a block for each node. */
export type Round = (lane: Lane, blocks: readonly Block[], width: number) => Step[];

/** From this many elements, a block is long enough to be sent as two halves. */
const MIN_HALVED = 65536;

/** The hops that the longest path through a tree takes, when a node sends a block as soon as it can. */
export function depthOf(nodes: number, width: number): number {
  return Math.ceil(nodes / width) - 1 + Math.ceil(Math.log2(Math.min(nodes, width)));
}

/** This node in the tree whose root lies `offset` places away, in the given direction. */
function branchAt({ nodes, place }: Lane, offset: number, width: number, direction: number): [root: number, Branch] {
  const along = (places: number) => (place + direction * places + nodes.length) % nodes.length;
  const nearestChild = (of: number) => Math.min(width, of === 0 ? 1 : 2 * powerOfTwoIn(of));
  const children = [];
  for (let hop = nearestChild(offset); hop <= width && offset + hop < nodes.length; hop *= 2) {
    children.push({ place: along(-hop), isLeaf: offset + hop + nearestChild(offset + hop) >= nodes.length });
  }
  const parent = offset === 0 ? undefined : along(Math.min(width, powerOfTwoIn(offset)));
  return [along(offset), { parent, children }];
}

export const reduceRound: Round = (lane, blocks, width) =>
  blocks.map((_, step) => {
    const [root, branch] = branchAt(lane, blocks.length - 1 - step, width, 1);
    return reduceUp(lane, blocks[root], branch);
  });

export const gatherRound: Round = (lane, blocks, width) =>
  blocks.map((_, step) => {
    const [root, branch] = branchAt(lane, step, width, -1);
    return copyDown(lane, blocks[root], branch);
  });

export const bothRounds: Round = (lane, blocks, width) => {
  const reduced = reduceRound(lane, blocks, width);
  const [own, ...gathered] = gatherRound(lane, blocks, width);
  return reduced.with(-1, turnRound(reduced[reduced.length - 1], own)).concat(gathered);
};

/** Whether blocks of up to this length keep a network busier in halves: one travels while the other is worked on. */
export function isWorthHalving({ nodes }: Problem, longest: number): boolean {
  return nodes.length > 1 && longest >= MIN_HALVED;
}

export function inHalves(round: Round): Round {
  return (lane, blocks, width) => {
    const halves = blocks.map((block) => divide(block, 2));
    const half = (which: number) => halves.map((pair) => pair[which]);
    return interleave(upTo(2).map((which) => round(lane, half(which), width)));
  };
}

/** A rank's block of a reduce-scatter. */
export function scatteredTo({ inputs }: Problem, holder: number): Block {
  return { count: inputs.counts[holder], input: inputs.offsets[holder], output: 0, holder };
}

/** A rank's block of an all-gather. */
export function gatheredFrom({ outputs }: Problem, holder: number): Block {
  return { count: outputs.counts[holder], input: 0, output: outputs.offsets[holder], holder };
}

export function longestOf(counts: readonly number[]): number {
  return counts.reduce((most, count) => Math.max(most, count), 0);
}
