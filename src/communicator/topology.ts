import type { Context } from './context.js';
import type { Peer } from './types.js';

export function peersOf({ members, endpoint, fabric }: Context): readonly Peer[] {
  const places = members.map((member) => endpoint.places[member]);
  const nodes = [...new Set(places.map(({ hostId }) => hostId))];
  return Object.freeze(
    places.map(({ host, pid, hostId }, rank) =>
      Object.freeze({ host, pid, node: nodes.indexOf(hostId), device: null, transport: fabric.transports[rank].name }),
    ),
  );
}
