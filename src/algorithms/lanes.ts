// A lane is one rank from each node. It carries a share of the data between nodes, and each of its ranks reads and
// writes that share for its whole node, through shared memory. An algorithm between nodes is written for one lane.
import { LOCAL, type Step } from '../plan/step.js';
import { type Nodes, type Problem, upTo } from './problem.js';

export interface Lane {
  readonly nodes: Nodes;
  /** This rank's node. */
  readonly place: number;
  /** Which rank of each node is in the lane. */
  readonly index: number;
  /** The ranks of all the nodes. */
  readonly size: number;
}

/** Shorter shares than this, in elements, do not repay the messages that they add. */
const MIN_SHARE = 8192;

/** Into how many shares so many elements are best divided. */
export function sharesOf(count: number, most: number): number {
  return Math.max(1, Math.min(most, Math.floor(count / MIN_SHARE)));
}

/** Each rank as a node of its own, with those of a real node side by side. */
export function apart(nodes: Nodes): Nodes {
  return nodes.flat().map((rank) => [rank]);
}

/** What an algorithm between nodes joins: where there is only one, its ranks. */
export function joined(nodes: Nodes): Nodes {
  return nodes.length > 1 ? nodes : apart(nodes);
}

export function narrowestOf(nodes: Nodes): number {
  return nodes.reduce((least, ranks) => Math.min(least, ranks.length), Infinity);
}

export function widestOf(nodes: Nodes): number {
  return nodes.reduce((most, ranks) => Math.max(most, ranks.length), 0);
}

export function placeOf(nodes: Nodes, rank: number): number {
  return nodes.findIndex((ranks) => ranks.includes(rank));
}

export function firstLane({ rank, size }: Problem, nodes: Nodes): Lane {
  return { nodes, place: placeOf(nodes, rank), index: 0, size };
}

/** The lane's rank on a node. */
export function memberAt({ nodes, index }: Lane, place: number): number {
  return nodes[place][index];
}

/** How the lane's steps name a rank of this node. */
export function operandOf(lane: Lane, rank: number): number {
  return rank === memberAt(lane, lane.place) ? LOCAL : rank;
}

/** Every rank of this node, as the sources or the targets of a step. */
export function wholeNode({ nodes, place, index }: Lane): number[] {
  const ranks = nodes[place].toSpliced(index, 1);
  ranks.push(LOCAL);
  return ranks;
}

/** Plans of equal length, taking turns step by step, so that one has work while another waits. */
export function interleave(plans: Step[][]): Step[] {
  return plans.length === 1 ? plans[0] : plans[0].flatMap((_, at) => plans.map((plan) => plan[at]));
}

/**
 * This rank's part in so many lanes, whose plans differ only in their data: the steps of its own lane, if it has one,
 * and around each the input and output that the same step of the other lanes wants of it.
 */
export function inLanes(problem: Problem, nodes: Nodes, lanes: number, planOf: (lane: Lane) => Step[]): Step[] {
  const { rank } = problem;
  const first = firstLane(problem, nodes);
  const plans = upTo(lanes).map((index) => planOf({ ...first, index }));
  const members = nodes[first.place];
  const own = plans[members.indexOf(rank)];
  const steps: Step[] = [];
  for (let at = 0; at < plans[0].length; at++) {
    for (let index = 0; index < lanes; index++) {
      const { count, from, input, becomesPartial, stage } = plans[index][at];
      if (plans[index] === own || !from.includes(rank)) continue;
      steps.push({ count, from: [LOCAL], input, to: [members[index]], becomesPartial, stage });
    }
    if (own) steps.push(own[at]);
    for (let index = 0; index < lanes; index++) {
      const { count, to, output, stage } = plans[index][at];
      if (plans[index] !== own && to.includes(rank))
        steps.push({ count, from: [members[index]], to: [LOCAL], output, stage });
    }
  }
  return steps;
}
