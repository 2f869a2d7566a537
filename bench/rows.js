// What is measured. A row is { part, transport, task, variants }, and may have a `reference`: another call of ours.
import { hash } from 'node:crypto';
import { OPERATORS, supports, TYPES } from '../dist/kernels/table.js';
import { makeTask, OPERATIONS } from './task.js';

const KiB = 2 ** 10;
const MiB = 2 ** 20;

export const HEADLINE_SIZES = [8, 64, 256, ...[0, 1, 2, 3, 4, 5, 6, 7, 8].map((power) => KiB * 4 ** power)];
const RANKS = {
  allreduce: { shm: [2, 4, 8], tcp: [2, 4] },
  operations: { shm: [2, 3, 4, 8], tcp: [2, 3, 4], nodes: [4, 8] },
  types: { shm: [2] },
  lists: { shm: [2, 4] },
};
export const ROW_PARTS = Object.keys(RANKS);

/** A variant is a kind of array, a form of call, and for a list the number of its arrays. */
const SYNC = ['alloc/sync', 'plain/sync'];
const PIECES = 200;
/** Every library has its buffers at once, so a row's size times its ranks is kept to this. */
const MOST_BYTES = { shm: 512 * MiB, tcp: 128 * MiB, nodes: 128 * MiB };

function seeded(...seed) {
  let drawn = 0;
  return () => hash('sha256', `${seed} ${drawn++}`, 'buffer').readUInt32LE() / 2 ** 32;
}

/** One size from each of `count` equal parts of the range, on a log scale. */
function drawSizes(random, count, least, most) {
  const draw = (part) => least * (most / least) ** ((part + random()) / count);
  return Array.from({ length: count }, (_, part) => 4 * Math.round(draw(part) / 4));
}

const PARTS = {
  *allreduce({ transport, ranks }, { sizes, quick }) {
    const variants = [...(transport === 'shm' ? SYNC : ['plain/sync']), 'plain/promise'];
    for (const bytes of sizes ?? HEADLINE_SIZES.filter((_, index) => !quick || index % 3 === 0)) {
      yield { task: makeTask({ operation: 'allReduce', ranks, bytes }), variants };
    }
  },

  *operations({ transport, ranks }, { seed, sizes, quick, operations }) {
    const variants =
      transport === 'shm' ? [...SYNC, 'plain/promise', 'plain/stream', 'threads'] : ['plain/sync', 'plain/promise'];
    for (const operation of operations) {
      const random = seeded(seed, transport, ranks, operation);
      const count = (quick ? 2 : 6) / (transport === 'shm' ? 1 : 2);
      const drawn = sizes ?? drawSizes(random, count, 4, quick ? 8 * MiB : MOST_BYTES[transport] / ranks);
      for (const bytes of operation === 'barrier' ? [4] : drawn) {
        const layout = { inPlace: random() < 1 / 2, unaligned: random() < 1 / 3 };
        yield { task: makeTask({ operation, ranks, bytes, ...layout }, random), variants };
      }
    }
  },

  *types({ ranks }, { seed, sizes, quick }) {
    for (const type of TYPES.filter(({ name }) => name !== 'float32')) {
      const random = seeded(seed, type.name);
      for (const operator of OPERATORS.filter(
        (_, id) => supports(type, id) && (!quick || id === 0 || random() < 0.15),
      )) {
        for (const drawn of sizes ?? drawSizes(random, 1, 16 * KiB, 16 * MiB)) {
          const call = { operation: 'allReduce', ranks, bytes: 8 * Math.ceil(drawn / 8) };
          const reference = { name: 'float32', task: makeTask(call), variant: (variant) => variant };
          yield { task: makeTask({ ...call, type: type.name, operator }), variants: SYNC, reference };
        }
      }
    }
  },

  *lists({ ranks }, { seed, sizes, quick }) {
    for (const operation of ['allReduce', 'broadcast']) {
      for (const bytes of sizes ?? drawSizes(seeded(seed, ranks, operation), quick ? 1 : 3, 512 * KiB, 64 * MiB)) {
        const task = makeTask({ operation, ranks, bytes, inPlace: true });
        const reference = { name: 'one array', task, variant: (variant) => variant.replace(`/${PIECES}`, '') };
        yield { task, variants: SYNC.map((variant) => `${variant}/${PIECES}`), reference };
      }
    }
  },
};

export const OPERATION_NAMES = Object.keys(OPERATIONS);

/** The rows, in groups that can share their jobs. */
export function chooseRows(options) {
  const groups = new Map();
  for (const part of ROW_PARTS.filter((name) => options.parts.includes(name))) {
    for (const [transport, counts] of Object.entries(RANKS[part]).filter(([name]) =>
      options.transports.includes(name),
    )) {
      for (const ranks of options.ranks ?? counts) {
        const group = groups.get(`${transport} ${ranks}`) ?? { transport, ranks, rows: [] };
        groups.set(`${transport} ${ranks}`, group);
        for (const row of PARTS[part](group, options)) group.rows.push({ part, transport, ...row });
      }
    }
  }
  return [...groups.values()];
}
