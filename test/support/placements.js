// Ways of putting so many ranks on nodes. Each gives the ranks of every node.
import { widestOf } from '../../dist/algorithms/lanes.js';
import { upTo } from '../../dist/algorithms/problem.js';
import { Geometry } from '../../dist/transports/geometry.js';

function grouped(size, nodeOf) {
  const places = upTo(size).map(nodeOf);
  return [...new Set(places)].map((place) => upTo(size).filter((rank) => places[rank] === place));
}

/** From 2 up, and different for neighbouring sizes. */
const some = (size, most) => 2 + (size % Math.max(1, Math.min(most, size >> 1) - 1));

export const PLACEMENTS = {
  oneNode: (size) => [upTo(size)],
  oneEach: (size) => grouped(size, (rank) => rank),
  block: (size) => grouped(size, (rank) => Math.floor(rank / some(size, 8))),
  roundRobin: (size) => grouped(size, (rank) => rank % some(size, 12)),
  // Nodes of 1, 3, 5, … ranks, starting anywhere in the ranks.
  uneven: (size) => grouped(size, (rank) => Math.floor(Math.sqrt((rank + (size >> 1)) % size))),
};

export function blocks(nodes, ranksOnEach) {
  return upTo(nodes).map((node) => upTo(ranksOnEach).map((rank) => node * ranksOnEach + rank));
}

export function geometryOf(nodes, channels, bufferBytes) {
  const widest = widestOf(nodes);
  return new Geometry(nodes.flat().length, channels, bufferBytes, false, { local: widest, widest });
}
