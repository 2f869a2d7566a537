// Binary trees over the nodes. An all-reduce sends half of its data up and down each of two, in which the inner nodes
// of one are the leaves of the other, so that no node sends more than twice the data.
import { type Branch, copyDown, divide, greetUp, inShares, reduceUp, turnRound } from './branch.js';
import { type Lane, placeOf, sharesOf } from './lanes.js';
import { type Algorithm, powerOfTwoIn } from './problem.js';

// In the first tree, a node's height is its lowest set bit, and node 0 stands above them all.
function parentOf(node: number, nodes: number): number | undefined {
  if (node === 0) return undefined;
  const bit = node & -node;
  const above = (node ^ bit) | (2 * bit);
  return above < nodes ? above : node ^ bit;
}

function childrenOf(node: number, nodes: number): number[] {
  if (node === 0) return nodes > 1 ? [powerOfTwoIn(nodes - 1)] : [];
  const half = (node & -node) >> 1;
  if (half === 0) return [];
  return node + 1 < nodes ? [node - half, node + Math.min(half, powerOfTwoIn(nodes - 1 - node))] : [node - half];
}

/** The node and those above it. */
function ancestry(node: number, nodes: number): number[] {
  const parent = parentOf(node, nodes);
  return parent === undefined ? [node] : [node, ...ancestry(parent, nodes)];
}

export function heightOf(nodes: number): number {
  return Math.ceil(Math.log2(nodes));
}

/** A node in tree 0, or in tree 1, which is its mirror image, or for an odd count the same moved on by one. */
export function branchOf(tree: number, place: number, nodes: number): Branch & { depth: number } {
  const moved = (node: number, by: number) => {
    if (tree === 0) return node;
    return nodes % 2 === 0 ? nodes - 1 - node : (node + by + nodes) % nodes;
  };
  const node = moved(place, -1);
  const [, ...above] = ancestry(node, nodes);
  return {
    parent: above.length === 0 ? undefined : moved(above[0], 1),
    children: childrenOf(node, nodes).map((child) => {
      return { place: moved(child, 1), isLeaf: childrenOf(child, nodes).length === 0 };
    }),
    depth: above.length,
  };
}

/** Tree 0 picked up by another node, so that every root uses the same connections. */
function branchUnder(root: number, { nodes, place }: Lane): Branch {
  const neighbours = (node: number) => [...ancestry(node, nodes.length).slice(1, 2), ...childrenOf(node, nodes.length)];
  const path = ancestry(placeOf(nodes, root), nodes.length);
  const parent = path.includes(place) ? path[path.indexOf(place) - 1] : parentOf(place, nodes.length);
  const below = neighbours(place).filter((node) => node !== parent);
  return { parent, children: below.map((node) => ({ place: node, isLeaf: neighbours(node).length === 1 })) };
}

/** Every hop is one stage, so the steps of both trees fall in the same order at the two ends of a link. */
export const allReduce: Algorithm = (problem) =>
  inShares(problem, undefined, (lane, share) => {
    const height = heightOf(lane.nodes.length);
    const steps = divide(share, sharesOf(problem.count, 2)).flatMap((half, tree) => {
      const branch = branchOf(tree, lane.place, lane.nodes.length);
      const up = { ...reduceUp(lane, half, branch), stage: height - branch.depth };
      const down = { ...copyDown(lane, half, branch), stage: height + branch.depth };
      return branch.depth === 0 ? [{ ...turnRound(up, down), stage: height }] : [up, down];
    });
    return steps.sort((a, b) => a.stage - b.stage);
  });

export const reduce: Algorithm = (problem) =>
  inShares(problem, problem.root, (lane, share) => [reduceUp(lane, share, branchUnder(problem.root, lane))]);

export const broadcast: Algorithm = (problem) =>
  inShares(problem, problem.root, (lane, share) => {
    const branch = branchUnder(problem.root, lane);
    return [greetUp(lane, branch), copyDown(lane, share, branch)];
  });
