// Sound algorithms, each broken on purpose so that it lacks one property.
import * as dda from '../../../dist/algorithms/dda.js';
import * as ring from '../../../dist/algorithms/ring.js';
import { Kind } from '../../../dist/plan/fingerprint.js';
import { LOCAL } from '../../../dist/plan/step.js';
import { Geometry } from '../../../dist/transports/geometry.js';
import { Ring } from '../../../dist/transports/layout.js';

const ONE_SHOT = { kind: Kind.AllReduce, algorithm: dda.oneShotAllReduce, inRankOrder: true };
const TWO_SHOT = { kind: Kind.AllReduce, algorithm: dda.twoShotAllReduce, inRankOrder: true };
const RING = { kind: Kind.AllReduce, algorithm: ring.allReduce };
const CHAIN = { kind: Kind.Reduce, algorithm: ring.reduce };
const ALL_GATHER = { kind: Kind.AllGather, algorithm: dda.allGather };
const ALL_TO_ALL = { kind: Kind.AllToAll, algorithm: dda.allToAll };
const BROADCAST = { kind: Kind.Broadcast, algorithm: dda.broadcast };
const BARRIER = { kind: Kind.Barrier, algorithm: dda.barrier };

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
  'rank order': [['the sources are reversed', TWO_SHOT, reductions(({ from }) => ({ from: from.toReversed() }))]],
  'same order': [
    [
      'each rank starts with its own input',
      { ...ONE_SHOT, inRankOrder: false },
      reductions(({ from }) => ({ from: from.toSorted((a, b) => a - b) })),
    ],
  ],
  form: [
    ['an accumulator is read as elements', RING, each(() => ({ fromPartial: 0 }))],
    ['every hop rounds', RING, each(() => ({ fromPartial: 0, toPartial: false }))],
  ],
  divisor: [['the last hop counts only its own sources', RING, reductions(({ from }) => ({ reduces: from.length }))]],
  pairing: [
    ['a message is shorter than expected', CHAIN, each(({ count }, { rank }) => rank === 1 && { count: count - 1 })],
    ['a message is never received', BARRIER, ([greet, hear]) => [greet, greet, hear]],
    ['one rank cuts longer chunks', { ...CHAIN, dtype: 'float16' }, each(() => ({ becomesPartial: false }))],
  ],
  deadlock: [
    ['every rank listens before it speaks', BARRIER, (steps) => steps.toReversed()],
    ['the slots fill before anyone reads', ALL_GATHER, each(({ stage = 0 }) => ({ stage: stage * 1000 }))],
    ['the mailboxes fill before anyone reads', BARRIER, (steps) => steps.flatMap((s) => Array(Ring.Depth + 1).fill(s))],
  ],
  overwritten: [
    ['a lent input is reduced in place', { ...ONE_SHOT, lentInPlace: true }, each(() => ({ overwritten: false }))],
    [
      'answers land where other ranks are writing',
      { ...TWO_SHOT, lentInPlace: true },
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
  heard: [['the receivers do not greet each other', BROADCAST, without(({ count }) => count === 0)]],
};
