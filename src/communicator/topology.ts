import { joined, placeOf } from '../algorithms/lanes.js';
import type { Nodes } from '../algorithms/problem.js';
import { branchOf } from '../algorithms/tree.js';
import { Kind } from '../plan/fingerprint.js';
import type { Context } from './context.js';
import type { Peer, Topology, TreeBranch } from './types.js';

export function peersOf({ members, endpoint, fabric, device }: Context): readonly Peer[] {
  const peers: Peer[] = [];
  for (const [node, ranks] of fabric.nodes.entries()) {
    for (const rank of ranks) {
      const { host, pid } = endpoint.places[members[rank]];
      peers[rank] = Object.freeze({
        host,
        pid,
        node,
        device: device?.indexes[rank] ?? null,
        transport: fabric.transports[rank].name,
      });
    }
  }
  return Object.freeze(peers);
}

function branchIn(tree: number, nodes: Nodes, rank: number): TreeBranch {
  const place = placeOf(nodes, rank);
  const [first, ...others] = nodes[place];
  if (rank !== first) return { parent: first, children: Object.freeze([]) };
  const { parent, children } = branchOf(tree, place, nodes.length);
  return {
    parent: parent === undefined ? null : nodes[parent][0],
    children: Object.freeze([...children.map((child) => nodes[child.place][0]), ...others]),
  };
}

export function topologyOf({ rank, size, fabric: { nodes }, settings, planner: { tuner } }: Context): Topology {
  const rings = Object.freeze(new Array(settings.channels).fill(Object.freeze(nodes.flat())));
  const usesTree = size > 1 && tuner.contenders(Kind.AllReduce, Infinity).some(({ variant }) => variant === 'Tree');
  const trees =
    nodes.length > 1 || usesTree ? [0, 1].map((tree) => Object.freeze(branchIn(tree, joined(nodes), rank))) : [];
  return Object.freeze({ rings, trees: Object.freeze(trees), path: tuner.path });
}
