// What the tuner's plans cost a rank when there are 4,096: their size, their steps and their sockets. Nothing runs.
import { resolveSettings } from '../dist/config/settings.js';
import { Kind, nameOf } from '../dist/plan/fingerprint.js';
import { blocks } from '../test/support/placements.js';
import { surveyor } from '../test/support/survey.js';
import { median } from './compare.js';

const RANKS = 4096;
/** Every 61st rank meets every place within a node, and both inner nodes and leaves of the trees. */
const SAMPLED = Array.from({ length: Math.ceil(RANKS / 61) }, (_, index) => 61 * index);

/** Kinds, with the bytes of the whole collective. */
const CALLS = [
  [Kind.AllReduce, 8],
  [Kind.AllReduce, 2 ** 20],
  [Kind.AllReduce, 2 ** 30],
  [Kind.AllReduce, 2 ** 20, { deterministic: true }],
  [Kind.Broadcast, 2 ** 20],
  [Kind.Reduce, 2 ** 20],
  [Kind.AllGather, 2 ** 20],
  [Kind.ReduceScatter, 2 ** 20],
  [Kind.Scan, 8],
  [Kind.Barrier, 0],
  [Kind.AllToAll, 2 ** 20],
];
const DIVIDED = [Kind.AllGather, Kind.ReduceScatter, Kind.AllToAll];

function measure(nodes, kind, bytes, config) {
  const settings = resolveSettings(config);
  return SAMPLED.map((rank) => {
    const { plan, sockets } = surveyor(nodes, rank, { settings });
    const start = performance.now();
    const made = plan(kind, bytes / 4 / (DIVIDED.includes(kind) ? RANKS : 1));
    return { ...made, milliseconds: performance.now() - start, sockets: sockets.size };
  });
}

for (const ranksOnEach of [8, 1]) {
  const nodes = blocks(RANKS / ranksOnEach, ranksOnEach);
  console.log(
    `${nodes.length} nodes of ${ranksOnEach}, float32: the most for any of ${SAMPLED.length} ranks, and the median time`,
  );
  const rows = CALLS.map(([kind, bytes, config = {}]) => {
    const ranks = measure(nodes, kind, bytes, config);
    const most = (key) => Math.max(...ranks.map((rank) => rank[key]));
    return {
      call: `${nameOf(kind)}${config.deterministic ? ', deterministic' : ''}`,
      bytes,
      choice: ranks[0].variant,
      steps: most('steps'),
      'plan bytes': most('bytes'),
      sockets: most('sockets'),
      'ms to plan': Number(median(ranks.map(({ milliseconds }) => milliseconds)).toFixed(2)),
    };
  });
  console.table(rows);
}
