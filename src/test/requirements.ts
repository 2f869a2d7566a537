/** What a test needs; without it, every rank skips the test. Bounds are inclusive, and a maximum of 0 is no limit. */
export interface Requirements {
  minRanks?: number;
  maxRanks?: number;
  powerOfTwo?: boolean;
  minNodes?: number;
  maxNodes?: number;
  oneRankPerNode?: boolean;
  /** How many GPUs every rank must see. */
  devices?: number;
}

/** What a job has. */
export interface World {
  readonly ranks: number;
  readonly nodes: number;
  readonly devices: number;
}

export function isPowerOfTwo(value: number): boolean {
  return Number.isSafeInteger(value) && /^10*$/.test(value.toString(2));
}

/** A sentence for each requirement that `world` does not meet. */
export function unmetRequirements(requires: Requirements, { ranks, nodes, devices }: World): string[] {
  const { minRanks = 1, maxRanks = 0, minNodes = 1, maxNodes = 0, devices: minDevices = 0 } = requires;
  const advice = maxNodes === 1 ? '; run all ranks on one node' : '';
  return [
    ranks < minRanks && `at least ${minRanks} processes, got ${ranks}`,
    maxRanks > 0 && ranks > maxRanks && `at most ${maxRanks} processes, got ${ranks}`,
    requires.powerOfTwo && !isPowerOfTwo(ranks) && `power-of-two processes, got ${ranks} (not power of 2)`,
    nodes < minNodes && `at least ${minNodes} node(s), detected ${nodes} nodes`,
    maxNodes > 0 && nodes > maxNodes && `at most ${maxNodes} node(s), detected ${nodes} nodes${advice}`,
    requires.oneRankPerNode && nodes !== ranks && `one process per node, got ${ranks} on ${nodes} nodes`,
    devices < minDevices && `at least ${minDevices} device(s), detected ${devices}`,
  ].flatMap((lack) => (lack ? [`Need ${lack}`] : []));
}
