// Sound algorithms, each broken on purpose so that it lacks one property.
import * as chain from '../../../dist/algorithms/chain.js';
import * as dda from '../../../dist/algorithms/dda.js';
import * as doubling from '../../../dist/algorithms/doubling.js';
import * as ring from '../../../dist/algorithms/ring.js';
import * as tree from '../../../dist/algorithms/tree.js';
import { Kind } from '../../../dist/plan/fingerprint.js';
import { LOCAL } from '../../../dist/plan/step.js';
import { Geometry } from '../../../dist/transports/geometry.js';
import { Ring } from '../../../dist/transports/layout.js';
import { PLACEMENTS } from '../placements.js';

const ONE_SHOT = { kind: Kind.AllReduce, algorithm: dda.oneShotAllReduce, inRankOrder: true };
const TWO_SHOT = { kind: Kind.AllReduce, algorithm: dda.twoShotAllReduce, inRankOrder: true };
const RING = { kind: Kind.AllReduce, algorithm: ring.allReduce };
const CHAIN = { kind: Kind.Reduce, algorithm: ring.reduce };
const ALL_GATHER = { kind: Kind.AllGather, algorithm: dda.allGather };
const ALL_TO_ALL = { kind: Kind.AllToAll, algorithm: dda.allToAll };
const BROADCAST = { kind: Kind.Broadcast, algorithm: dda.broadcast };
const BARRIER = { kind: Kind.Barrier, algorithm: dda.barrier };
const APART = { nodes: PLACEMENTS.oneEach(4) };
const DOUBLING = { kind: Kind.AllReduce, algorithm: doubling.allReduce, ...APART };
const TREE = { kind: Kind.AllReduce, algorithm: tree.allReduce, ...APART };
const TREE_BROADCAST = { kind: Kind.Broadcast, algorithm: tree.broadcast, ...APART };
const IN_ORDER = { kind: Kind.AllReduce, algorithm: chain.allReduce, inRankOrder: true, ...APART };
/** More ranks than there are slots, with a chunk in each block, which scaling keeps from being lent. */
const CROWD = {
  kind: Kind.ReduceScatter,
  algorithm: ring.reduceScatter,
  size: 66,
  nodes: PLACEMENTS.oneEach(66),
  chunks: 1 / 64,
  arrays: { scaled: true },
};
const IN_PLACE = { arrays: { inPlace: true } };
const LENT_IN_PLACE = { arrays: { inPlace: true, sharedInput: true, sharedOutput: true } };

/** Merges what `change` returns, if anything, into each step. */
const each = (change) => (steps, problem) => steps.map((step) => ({ ...step, ...change(step, problem) }));
const reductions = (change) => each((step) => step.reduces > 0 && change(step));
const without = (unwanted) => (steps) => steps.filter((step) => !unwanted(step));

const { slots } = new Geometry(2, 1).collectivePool;

/** By the property that is lost: what is wrong, the call, and how its steps are spoilt. */
export const FAULTS = {
  contents: [
    ['an input is left out', ONE_SHOT, reductions(({ from }) => ({ from: from.filter((source) => source !== LOCAL) }))],
    ['an input is counted twice', ONE_SHOT, reductions(({ from }) => ({ from: [...from, LOCAL] }))],
    ['the wrong block is sent', ALL_TO_ALL, each(() => ({ input: 0 }))],
    ['a block is never written', ALL_GATHER, without(({ from, to }) => from[0] === LOCAL && to[0] === LOCAL)],
  ],
  bounds: [['a block lands beyond the output', ALL_GATHER, each(({ output = 0 }) => ({ output: output + 1 }))]],
  'rank order': [
    ['the sources are reversed', TWO_SHOT, reductions(({ from }) => ({ from: from.toReversed() }))],
    ['the chain starts at another rank', IN_ORDER, (_, problem) => ring.allReduce(problem)],
  ],
  'same order': [
    [
      'each rank starts with its own input',
      { ...ONE_SHOT, inRankOrder: false },
      reductions(({ from }) => ({ from: from.toSorted((a, b) => a - b) })),
    ],
    [
      'each partner puts its own accumulator first',
      DOUBLING,
      each(({ from, fromPartial }, { rank }) => fromPartial === 2 && from[1] === rank && { from: from.toReversed() }),
    ],
  ],
  form: [
    ['an accumulator is read as elements', RING, each(() => ({ fromPartial: 0 }))],
    [
      'the second accumulator is read as elements',
      DOUBLING,
      each(({ fromPartial }) => fromPartial && { fromPartial: 1 }),
    ],
    ['every hop rounds', RING, each(() => ({ fromPartial: 0, toPartial: false }))],
  ],
  divisor: [['the last hop counts only its own sources', RING, reductions(({ from }) => ({ reduces: from.length }))]],
  pairing: [
    ['a message is shorter than expected', CHAIN, each(({ count }, { rank }) => rank === 1 && { count: count - 1 })],
    ['a message is never received', BARRIER, ([greet, hear]) => [greet, greet, hear]],
    ['one rank cuts longer chunks', { ...CHAIN, dtype: 'float16' }, each(() => ({ becomesPartial: false }))],
  ],
  deadlock: [
    [
      'a rank does not keep what it needs later',
      DOUBLING,
      each(({ to }, { rank }) => ({ to: to.filter((peer) => peer !== rank) })),
    ],
    [
      'a rank waits for one tree before it feeds the other',
      TREE,
      (steps) => steps.toReversed().map((step) => ({ ...step, stage: 0 })),
    ],
    ['ranks across nodes need a slot for every peer', CROWD, (_, problem) => dda.reduceScatter(problem)],
    ['every rank listens before it speaks', BARRIER, (steps) => steps.toReversed()],
    ['the slots fill before anyone reads', ALL_GATHER, each(({ stage = 0 }) => ({ stage: stage * 1000 }))],
    ['the mailboxes fill before anyone reads', BARRIER, (steps) => steps.flatMap((s) => Array(Ring.Depth + 1).fill(s))],
  ],
  overwritten: [
    [
      'a socket reads a plain array that is reduced in place',
      { ...ONE_SHOT, ...APART, ...IN_PLACE },
      each(() => ({ overwritten: false })),
    ],
    ['a lent input is reduced in place', { ...ONE_SHOT, ...LENT_IN_PLACE }, each(() => ({ overwritten: false }))],
    [
      'answers land where other ranks are writing',
      { ...TWO_SHOT, ...LENT_IN_PLACE },
      each(({ answerAt }) => answerAt !== undefined && { answerAt: 0 }),
    ],
    [
      'a slot is filled again before the answer in it is read',
      { ...TWO_SHOT, size: 2 },
      each(({ stage = 0 }) => ({ stage: stage * (slots / 2 + 1) })),
    ],
  ],
  input: [
    ['a rank with no output keeps a result', CHAIN, each(({ to, toPartial }) => toPartial && { to: [...to, LOCAL] })],
  ],
  heard: [
    ['the receivers do not greet each other', BROADCAST, without(({ count }) => count === 0)],
    ['the root of a tree does not hear from its leaves', TREE_BROADCAST, without(({ count }) => count === 0)],
  ],
};
