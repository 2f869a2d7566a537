import type { Context } from './context.js';
import type { Peer, Topology } from './types.js';

export function peersOf({ members, endpoint, fabric }: Context): readonly Peer[] {
  const places = members.map((member) => endpoint.places[member]);
  const nodes = [...new Set(places.map(({ hostId }) => hostId))];
  return Object.freeze(
    places.map(({ host, pid, hostId }, rank) =>
      Object.freeze({ host, pid, node: nodes.indexOf(hostId), device: null, transport: fabric.transports[rank].name }),
    ),
  );
}

export function topologyOf({ members, settings, planner }: Context): Topology {
  const ring = Object.freeze([...members.keys()]);
  const rings = Object.freeze(new Array(settings.channels).fill(ring));
  return Object.freeze({ rings, trees: Object.freeze([]), path: planner.path });
}
