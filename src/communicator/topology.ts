import type { Context } from './context.js';
import type { Peer, Topology } from './types.js';

export function peersOf({ members, endpoint, fabric }: Context): readonly Peer[] {
  const peers: Peer[] = [];
  for (const [node, ranks] of fabric.nodes.entries()) {
    for (const rank of ranks) {
      const { host, pid } = endpoint.places[members[rank]];
      peers[rank] = Object.freeze({ host, pid, node, device: null, transport: fabric.transports[rank].name });
    }
  }
  return Object.freeze(peers);
}

export function topologyOf({ members, settings, planner }: Context): Topology {
  const ring = Object.freeze([...members.keys()]);
  const rings = Object.freeze(new Array(settings.channels).fill(ring));
  return Object.freeze({ rings, trees: Object.freeze([]), path: planner.path });
}
