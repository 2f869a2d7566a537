// Every algorithm between nodes reduces blocks towards the root of some tree, copies them away from it, or both.
// These are a lane's steps at one node of such a tree. Partial results travel as accumulators.
import { LOCAL, type Step } from '../plan/step.js';
import { inLanes, joined, type Lane, memberAt, narrowestOf, operandOf, sharesOf, wholeNode } from './lanes.js';
import { type Problem, slicesOf } from './problem.js';

/** Elements that travel together, and where they lie in the ranks' arrays. */
export interface Block {
  readonly count: number;
  readonly input: number;
  readonly output: number;
  /** The rank, on the root's node, that alone gets a reduction or gives what is copied. */
  readonly holder?: number;
}

/** A node's neighbours in a tree. */
export interface Branch {
  readonly parent: number | undefined;
  readonly children: readonly { readonly place: number; readonly isLeaf: boolean }[];
}

export function whole(count: number, holder?: number): Block {
  return { count, input: 0, output: 0, holder };
}

export function divide({ count, input, output, holder }: Block, parts: number): Block[] {
  const { counts, offsets } = slicesOf(count, parts);
  return offsets.map((offset, part) => ({
    count: counts[part],
    input: input + offset,
    output: output + offset,
    holder,
  }));
}

/** Divides the data among as many lanes as it is long enough for. */
export function inShares(
  problem: Problem,
  holder: number | undefined,
  planOf: (lane: Lane, share: Block, shares: Block[]) => Step[],
): Step[] {
  const nodes = joined(problem.nodes);
  const shares = divide(whole(problem.count, holder), sharesOf(problem.count, narrowestOf(nodes)));
  return inLanes(problem, nodes, shares.length, (lane) => planOf(lane, shares[lane.index], shares));
}

function childrenOf(lane: Lane, { children }: Branch): number[] {
  return children.map(({ place }) => memberAt(lane, place));
}

/** Folds the node's inputs into what its children send. A leaf of one rank has nothing to fold, and sends its input. */
export function reduceUp(lane: Lane, { count, input, output, holder }: Block, { parent, children }: Branch): Step {
  const partial: number[] = [];
  const raw: number[] = [];
  for (const { place, isLeaf } of children) {
    (isLeaf && lane.nodes[place].length === 1 ? raw : partial).push(memberAt(lane, place));
  }
  const from = [...partial, ...raw, ...wholeNode(lane)];
  const isRoot = parent === undefined;
  const folds = isRoot || from.length > 1;
  const owner = holder === undefined ? [] : [operandOf(lane, holder)];
  return {
    count,
    from,
    input,
    to: isRoot ? owner : [memberAt(lane, parent)],
    output,
    reduces: folds ? lane.size : undefined,
    fromPartial: partial.length,
    toPartial: folds && !isRoot,
    becomesPartial: lane.size > 2,
  };
}

/** Hands a block to the node's children and its ranks. */
export function copyDown(lane: Lane, { count, input, output, holder }: Block, branch: Branch): Step {
  const source = holder === undefined ? LOCAL : operandOf(lane, holder);
  const from = [branch.parent === undefined ? source : memberAt(lane, branch.parent)];
  return { count, from, input, to: childrenOf(lane, branch).concat(wholeNode(lane)), output };
}

/** Reduces a block and hands the result straight back, as a root does. */
export function turnRound(up: Step, down: Step): Step {
  return { ...up, to: down.to };
}

/** Tells the parent that this node, and every one below it, has made the call. */
export function greetUp(lane: Lane, branch: Branch): Step {
  const to = branch.parent === undefined ? [] : [memberAt(lane, branch.parent)];
  return { count: 0, from: childrenOf(lane, branch).concat(wholeNode(lane)), to };
}
