// Makes a rank's fabric: shared memory with the ranks of its node, and sockets to the rest.
import type { Endpoint } from '../bootstrap/endpoint.js';
import type { Settings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { publishHere } from '../health/verdict.js';
import { Outpost } from '../network/outpost.js';
import { Fabric } from '../transports/fabric.js';
import { Geometry } from '../transports/geometry.js';
import { groupIntoNodes } from '../transports/nodes.js';
import { Region } from '../transports/region.js';
import { mayShareMemory, type Offer } from '../transports/transport.js';

/** Who a communicator's ranks are, and where they meet. */
export interface Membership {
  readonly endpoint: Endpoint;
  /** Each rank's number in the endpoint. */
  readonly members: readonly number[];
  /** The transports that each rank allows. */
  readonly offers: readonly Offer[];
  /** The region that each rank proposes. A node uses its first rank's, and rank 0's also names the communicator. */
  readonly regions: readonly number[];
}

export function weave({ endpoint, members, offers, regions }: Membership, settings: Settings): Fabric {
  const { network, commons } = endpoint;
  const rank = members.indexOf(endpoint.rank);
  const keys = members.map((member) => endpoint.nodeOf[member]);
  const nodes = groupIntoNodes(keys, (a, b) => mayShareMemory(offers[a], offers[b]));
  if (nodes.length > 1 && !network) {
    const ranks = [0, nodes[1][0]];
    const message =
      `Ranks ${ranks.join(' and ')} may not share memory, and their job has no network: ` +
      'unset NCCL_P2P_DISABLE or NCCL_SHM_DISABLE, or set them before init()';
    throw new CollectiveError('SystemError', message, { ranks });
  }
  const node = nodes.find((ranks) => ranks.includes(rank)) as number[];
  const neighbours = members.map((member, peer) => (node.includes(peer) ? endpoint.neighbours[member] : undefined));
  const spread = { local: node.length, widest: Math.max(...nodes.map(({ length }) => length)) };
  const { channels, bufferBytes, profiler } = settings;
  const geometry = new Geometry(members.length, channels, bufferBytes, profiler !== undefined, spread);

  const region = Region.enter(commons, regions[node[0]], geometry);
  let remote: Outpost | undefined;
  try {
    const member = region.member(node.indexOf(rank));
    if (network && nodes.length > 1)
      remote = new Outpost(network, { comm: regions[0], rank, members, member }, settings);
    const fabric = new Fabric({ region, rank, nodes, neighbours, offers, remote }, settings.log);
    if (remote) remote.onVerdict = (verdict) => publishHere(fabric, verdict);
    return fabric;
  } catch (error) {
    remote?.leave(0);
    region.leave(commons);
    throw error;
  }
}
