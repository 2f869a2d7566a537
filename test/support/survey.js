// The real planner, on a fabric that only notes what it is asked to connect, so that any scale can be looked at.
import { Planner } from '../../dist/communicator/planner.js';
import { resolveSettings } from '../../dist/config/settings.js';
import { TYPE_NAMED } from '../../dist/kernels/table.js';
import { signatureOf } from '../../dist/plan/fingerprint.js';
import { Do, Op } from '../../dist/plan/layout.js';
import { geometryOf } from './placements.js';

/** A core for each rank, and 25 Gb/s. */
export const CLUSTER = { threadsPerCore: 1, linkSpeed: 3.125 };

function countSteps(code) {
  let steps = 0;
  for (let at = Op.Steps; at < code[Op.End]; at += Do.Operands + code[at + Do.Sources] + code[at + Do.Targets]) steps++;
  return steps;
}

/** One rank's planner. `sockets` gathers the ranks on other nodes that its plans name. */
export function surveyor(nodes, rank, { settings = resolveSettings({}), conditions = CLUSTER } = {}) {
  const geometry = geometryOf(nodes, 1);
  const own = nodes.find((ranks) => ranks.includes(rank));
  const sockets = new Set();
  const prepare = (sources, targets) => {
    const remote = [...sources, ...targets].filter((peer) => !own.includes(peer));
    for (const peer of remote) sockets.add(peer);
    return remote.length > 0;
  };
  const fabric = { rank, nodes, region: { geometry }, record: 0, links: () => 0, prepare };
  const planner = new Planner(fabric, settings, { threads: geometry.size, ...conditions });
  /** For so many float32 on each rank, or in each block. */
  const plan = (kind, count, root = 0) => {
    const { variant, estimate, code } = planner.even(signatureOf(kind, TYPE_NAMED.float32, 0, root), count);
    return { variant, estimate, steps: countSteps(code), bytes: code.byteLength };
  };
  return { planner, plan, sockets };
}
