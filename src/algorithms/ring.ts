// Each rank receives from the one before it and sends to the next. A node's ranks stand side by side, so the ring
// enters and leaves each node once.
import { type Block, type Branch, copyDown, divide, reduceUp, whole } from './branch.js';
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
import { greetings } from './greetings.js';
import { apart, firstLane, type Lane, placeOf } from './lanes.js';
import type { Algorithm, Problem } from './problem.js';

function ringOf(problem: Problem): Lane {
  return firstLane(problem, apart(problem.nodes));
}

function around(round: Round, blocksOf: (problem: Problem, ranks: number[]) => Block[]): Algorithm {
  return (problem) => {
    const blocks = blocksOf(problem, problem.nodes.flat());
    const halved = isWorthHalving(problem, longestOf(blocks.map(({ count }) => count)));
    return (halved ? inHalves(round) : round)(ringOf(problem), blocks, 1);
  };
}

export const allReduce = around(bothRounds, ({ count, size }) => divide(whole(count), size));

export const reduceScatter = around(reduceRound, (problem, ranks) => ranks.map((rank) => scatteredTo(problem, rank)));

export const allGather = around(gatherRound, (problem, ranks) => ranks.map((rank) => gatheredFrom(problem, rank)));

/** The ring, cut open beside the root. The way to the root is `direction`. */
function chainOf({ nodes, place, size }: Lane, root: number, direction: number): Branch {
  const along = (places: number) => (place + direction * places + size) % size;
  const hops = (direction * (placeOf(nodes, root) - place) + size) % size;
  return {
    parent: hops === 0 ? undefined : along(1),
    children: hops === size - 1 ? [] : [{ place: along(-1), isLeaf: hops === size - 2 }],
  };
}

export const reduce: Algorithm = (problem) => {
  const ring = ringOf(problem);
  return [reduceUp(ring, whole(problem.count, problem.root), chainOf(ring, problem.root, 1))];
};

export const broadcast: Algorithm = (problem) => {
  const { size, root, count } = problem;
  const ring = ringOf(problem);
  const start = placeOf(ring.nodes, root);
  const hopsTo = (rank: number) => (placeOf(ring.nodes, rank) - start + size) % size;
  const [greet, hear] = greetings(problem, (from, to) => hopsTo(from) > hopsTo(to) && to !== root);
  return [...greet, copyDown(ring, whole(count, root), chainOf(ring, root, -1)), ...hear];
};
