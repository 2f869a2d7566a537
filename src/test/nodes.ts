import { hostname } from 'node:os';

export type Placement = 'block' | 'roundRobin';

/** A node, and the ranks on it. */
export interface NodeRanks {
  readonly host: string;
  readonly ranks: readonly number[];
}

/** The variable that makes `rank` act as if it were on one of `nodes` nodes. */
export function placeRank(rank: number, size: number, nodes: number, placement: Placement): NodeJS.ProcessEnv {
  return { NCCL_HOSTID: `node${placement === 'block' ? Math.floor((rank * nodes) / size) : rank % nodes}` };
}

/** The name of this rank's node. */
export function thisHost(): string {
  return process.env.NCCL_HOSTID || hostname();
}

/** Groups ranks by their host, `hosts[rank]`, in order of each node's lowest rank. */
export function groupByNode(hosts: readonly string[]): NodeRanks[] {
  return [...new Set(hosts)].map((host) => ({
    host,
    ranks: hosts.flatMap((own, rank) => (own === host ? [rank] : [])),
  }));
}

/** The lines that tell where the ranks are. */
export function describeNodes(nodes: readonly NodeRanks[], size: number): string[] {
  return [
    '=== MPI Process Distribution ===',
    `Total processes: ${size}, nodes: ${nodes.length}`,
    ...nodes.map(({ host, ranks }, node) => `Node ${node} (${host}): ranks ${ranks.join(', ')}`),
  ];
}
