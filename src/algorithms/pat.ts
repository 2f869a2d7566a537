// Parallel aggregated trees: each block has a binomial tree over the peers at distances of 2^k, and as many blocks
// travel at once as the buffers hold. PAT itself joins ranks. The hierarchical forms join nodes, in lanes.
import { type Block, divide, inShares, whole } from './branch.js';
import {
  bothRounds,
  gatheredFrom,
  gatherRound,
  inHalves,
  isWorthHalving,
  longestOf,
  type Round,
  reduceRound,
  scatteredTo,
} from './circle.js';
import { apart, inLanes, joined, narrowestOf, widestOf } from './lanes.js';
import { type Algorithm, type Nodes, type Problem, powerOfTwoIn, upTo } from './problem.js';

/** A link is sure of room for this many messages, since its mailboxes are acknowledged in batches. */
const MAX_WIDTH = 8;
/** Half of the slots that a communicator of many ranks has. */
const SLOTS = 32;

/** While a block is on its way, its rank also fills a slot for every other lane. */
export function widthFor(lanes: number): number {
  return Math.min(MAX_WIDTH, powerOfTwoIn(Math.max(2, SLOTS / lanes)));
}

/** Few nodes leave room for twice as many messages. */
function paced(round: Round, problem: Problem, nodes: Nodes, width: number, longest: number): Round {
  return 2 * (nodes.length - 1) <= width && isWorthHalving(problem, longest) ? inHalves(round) : round;
}

/** The lanes take a rank's block from each node, and go round again for as long as any node has more ranks. */
function blockwise(round: Round, blockOf: typeof scatteredTo, side: 'inputs' | 'outputs') {
  return (problem: Problem, nodes: Nodes) => {
    const lanes = narrowestOf(nodes);
    const width = widthFor(lanes);
    const run = paced(round, problem, nodes, width, longestOf(problem[side].counts));
    return inLanes(problem, nodes, lanes, (lane) =>
      upTo(Math.ceil(widestOf(nodes) / lanes)).flatMap((pass) => {
        const at = pass * lanes + lane.index;
        const blockFor = (ranks: readonly number[]): Block =>
          at < ranks.length ? blockOf(problem, ranks[at]) : whole(0, ranks[lane.index]);
        return run(lane, nodes.map(blockFor), width);
      }),
    );
  };
}

const scatterOver = blockwise(reduceRound, scatteredTo, 'inputs');
const gatherOver = blockwise(gatherRound, gatheredFrom, 'outputs');

export const reduceScatter: Algorithm = (problem) => scatterOver(problem, apart(problem.nodes));

export const allGather: Algorithm = (problem) => gatherOver(problem, apart(problem.nodes));

export const hierarchicalReduceScatter: Algorithm = (problem) => scatterOver(problem, joined(problem.nodes));

export const hierarchicalAllGather: Algorithm = (problem) => gatherOver(problem, joined(problem.nodes));

/** A reduce-scatter and then an all-gather, which sends the least that any all-reduce can. */
export const hierarchicalAllReduce: Algorithm = (problem) =>
  inShares(problem, undefined, (lane, share, shares) => {
    const { nodes } = lane;
    const width = widthFor(shares.length);
    const run = paced(bothRounds, problem, nodes, width, shares[0].count / nodes.length);
    return run(lane, divide(share, nodes.length), width);
  });
