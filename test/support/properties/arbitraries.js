// Generates setups and calls. They are plain data, so that ranks in other threads and processes can be sent them.
import fc from 'fast-check';
import { DTYPES, operatorsOf } from '../oracle.js';
import { MEMORIES } from './arrays.js';

export const REDUCTIONS = ['allReduce', 'reduce', 'scan', 'exclusiveScan', 'reduceScatter'];
export const COPIES = ['broadcast', 'allGather', 'gather', 'scatter', 'allToAll', 'recv', 'recvAny'];
export const ON_VALUES = ['broadcastValue', 'allGatherValue', 'gatherValue', 'recvValue', 'recvValueAny'];
const ON_NUMBERS = ['allReduce', 'reduce', 'scan', 'exclusiveScan', 'broadcast'];

const { constant, constantFrom, integer, oneof } = fc;
const record = (model) => fc.record(model, { noNullPrototype: true });
const weighted = (...pairs) => oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));

/** Lists with an entry for each rank are used in rotation, so a short one makes the ranks alike. */
const perRank = (arbitrary) => fc.array(arbitrary, { minLength: 1, maxLength: 5 });

export const ALGORITHMS = {
  DDA: { algorithm: 'DDA' },
  Ring: { algorithm: 'Ring' },
  default: {},
  deterministic: { algorithm: 'Ring', deterministic: true },
};

export const ACROSS_NODES = [
  ...Object.values(ALGORITHMS),
  ...['Tree', 'PAT', 'Doubling', 'Hierarchical', 'Chain'].map((algorithm) => ({ algorithm })),
];

/** A node for each rank; blocks; round-robin; and two uneven placements. */
export const HOSTS = [
  [...Array(33).keys()],
  [0, 0, 1, 1, 2, 2, 3, 3],
  [0, 1],
  [0, 1, 2],
  [0, 1, 1, 1, 2, 2, 0],
  [0, 1, 0, 0, 1],
];

export function setups(algorithms = Object.values(ALGORITHMS), hosts = [undefined]) {
  const tuning = record({
    protocol: constantFrom(undefined, undefined, undefined, 'Simple', 'Simple', 'LL', 'LL128', 'LL,Simple'),
    minCTAs: constantFrom(undefined, undefined, 2, 3, 4),
  });
  return record({
    config: fc.tuple(constantFrom(...algorithms), tuning).map(([a, b]) => ({ ...a, ...b })),
    hosts: constantFrom(...hosts),
    env: record({
      NCCL_PAT_ENABLE: constant('1'),
      NCCL_BUFFSIZE: constantFrom(undefined, '4096'),
      NCCL_P2P_DISABLE: constantFrom(undefined, undefined, '1'),
    }),
  });
}

/** So many chunks of the setup, and then so many elements. */
const someLength = weighted(
  [3, record({ chunks: constant(0), elements: integer({ min: 1, max: 70 }) })],
  [2, record({ chunks: integer({ min: 1, max: 3 }), elements: integer({ min: -1, max: 1 }) })],
  [3, record({ chunks: integer({ min: 0, max: 256 }).map((n) => n / 64), elements: integer({ min: 1, max: 70 }) })],
  [1, record({ chunks: integer({ min: 16, max: 24 }), elements: integer({ min: 1, max: 70 }) })],
);
const anyLength = weighted([1, constant({ chunks: 0, elements: 0 })], [5, someLength]);

/** Only `comm.alloc` arrays travel differently, so they are as likely as all the rest. */
const place = record({
  memory: oneof(constant('alloc'), constantFrom(...Object.keys(MEMORIES).filter((name) => name !== 'alloc'))),
  offset: integer({ min: 0, max: 9 }),
});

/** What each rank may decide for itself. `style` picks among spellings of a call that mean the same. */
const choices = record({
  data: place,
  out: place,
  target: constantFrom('inPlace', 'out', 'absent'),
  scale: fc.option(fc.nat(3), { nil: undefined, freq: 3 }),
  style: fc.nat(11),
});

const common = {
  seed: fc.nat(2 ** 30),
  root: fc.nat(999),
  form: constantFrom('promise', 'blocking'),
  lengths: perRank(anyLength),
  ranks: perRank(choices),
};

/** Calls on arrays. With `filled`, each has some data. */
export function arrayCalls(operation, dtype, op, { filled = false } = {}) {
  return record({
    ...common,
    ...(filled && { lengths: fc.tuple(someLength, perRank(anyLength)).map((lengths) => lengths.flat()) }),
    operation: constant(operation),
    dtype: constant(dtype),
    op: constant(op),
    scaled: op === 'sum' ? fc.boolean() : constant(false),
    /** Counts, where the data has blocks; where it has none, a list of arrays, or a long array. */
    division: constantFrom('even', 'counts', 'auto'),
  });
}

/** The operators that an operation takes on a type; `undefined` alone if it takes none. */
export function operatorsFor(operation, dtype) {
  if (!REDUCTIONS.includes(operation)) return [undefined];
  return operatorsOf(dtype).filter((op) => op !== 'avg' || operation !== 'exclusiveScan');
}

export function callsOf(operations, dtypes) {
  return fc
    .tuple(constantFrom(...operations), constantFrom(...dtypes))
    .chain(([operation, dtype]) =>
      weighted(
        [1, constant(operatorsFor(operation, dtype)[0])],
        [2, constantFrom(...operatorsFor(operation, dtype))],
      ).chain((op) => arrayCalls(operation, dtype, op)),
    );
}

export const numberCalls = oneof(
  ...[
    ['number', 'float64'],
    ['numbers', 'float64'],
    ['bigint', 'int64'],
  ].map(([as, dtype]) => callsOf(ON_NUMBERS, [dtype]).map((call) => ({ ...call, as }))),
);

export const valueCalls = record({
  ...common,
  operation: constantFrom(...ON_VALUES),
  dtype: constant('uint8'),
  values: perRank(fc.anything({ maxDepth: 2, withBigInt: true, withMap: true, withSet: true, withTypedArray: true })),
});

const barriers = record({ ...common, operation: constant('barrier'), dtype: constant('uint8') });

export const anyCall = weighted(
  [8, callsOf(REDUCTIONS, DTYPES)],
  [8, callsOf(COPIES, DTYPES)],
  [2, numberCalls],
  [2, valueCalls],
  [1, barriers],
);
