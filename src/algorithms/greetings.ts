// A rank that gets a result must have heard from every rank, or it could succeed in a call that others disagree on.
// Where the data does not see to that, empty messages do.
import type { Step } from '../plan/step.js';
import { barrier } from './doubling.js';
import { type Problem, peersOf } from './problem.js';

/** The steps that go before those which move the data, and after them. */
type Greetings = [before: Step[], after: Step[]];
type Needed = (from: number, to: number) => boolean;

/** Across nodes, more ranks than this pass their greetings on, so as not to need a socket for each pair. */
export const MAX_GREETED_RANKS = 8;

/** A message between each pair for which `needed` holds. */
export function directGreetings(problem: Problem, needed: Needed): Greetings {
  const { rank } = problem;
  const peers = peersOf(problem);
  const to = peers.filter((peer) => needed(rank, peer));
  const from = peers.filter((peer) => needed(peer, rank));
  return [
    to.length > 0 ? [{ count: 0, from: [], to }] : [],
    from.length > 0 ? [{ count: 0, from, to: [], stage: 1 }] : [],
  ];
}

export function greetings(problem: Problem, needed: Needed): Greetings {
  const direct = problem.nodes.length === 1 || problem.size <= MAX_GREETED_RANKS;
  return direct ? directGreetings(problem, needed) : [barrier(problem), []];
}
