// Recursive doubling: nodes swap all that they have with the one 1, 2, 4, … places away, and both fold the two in the
// same order. Nodes beyond a power of two hand their data to a partner first, and get the result from it last.
import { LOCAL, type Step } from '../plan/step.js';
import { type Block, copyDown, inShares, reduceUp } from './branch.js';
import { type Lane, memberAt } from './lanes.js';
import { type Algorithm, powerOfTwoIn } from './problem.js';

/** With more nodes, a chunk in hand for every swap would be more than a rank's link to itself holds. */
const MAX_PIPELINED_NODES = 16;

function exchange(lane: Lane, block: Block): Step[] {
  const { nodes, place, size } = lane;
  const core = powerOfTwoIn(nodes.length);
  const stageOf = (hop: number) => (core <= MAX_PIPELINED_NODES ? hop : 0);
  if (place >= core) {
    const leaf = { parent: place - core, children: [] };
    return [reduceUp(lane, block, leaf), { ...copyDown(lane, block, leaf), stage: stageOf(Math.log2(core) + 2) }];
  }

  const self = memberAt(lane, place);
  const children = place + core < nodes.length ? [{ place: place + core, isLeaf: true }] : [];
  const first = { ...reduceUp(lane, block, { parent: place ^ 1, children }), stage: stageOf(1) };
  const steps: Step[] = [first.toPartial ? { ...first, to: [...first.to, self] } : { ...first, overwritten: true }];
  for (let bit = 1; bit < core; bit *= 2) {
    const isRaw = (node: number) => bit === 1 && nodes[node].length === 1 && node + core >= nodes.length;
    const pair = [place & ~bit, place | bit];
    const partial = pair.filter((node) => !isRaw(node)).map((node) => memberAt(lane, node));
    const raw = pair.filter(isRaw).map((node) => (node === place ? LOCAL : memberAt(lane, node)));
    const toPartial = 2 * bit < core;
    const to = toPartial
      ? [memberAt(lane, place ^ (2 * bit)), self]
      : copyDown(lane, block, { parent: 0, children }).to;
    const { count, input, output } = block;
    const fold = { from: [...partial, ...raw], fromPartial: partial.length, reduces: size };
    steps.push({ count, input, output, ...fold, to, toPartial, stage: stageOf(steps.length + 1) });
  }
  return steps;
}

export const allReduce: Algorithm = (problem) => inShares(problem, undefined, exchange);

/** The messages of an all-reduce of nothing. */
export const barrier: Algorithm = (problem) => {
  const peers = (operands: readonly number[]) => operands.filter((rank) => rank !== LOCAL && rank !== problem.rank);
  return allReduce({ ...problem, count: 0 }).map(({ from, to }) => ({ count: 0, from: peers(from), to: peers(to) }));
};
