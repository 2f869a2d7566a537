/**
 * Divides ranks into nodes: groups in which every two have the same key and can be together. Ranks stay in order, and
 * nodes are in the order of their first ranks.
 */
export function groupIntoNodes(keys: readonly unknown[], together: (a: number, b: number) => boolean): number[][] {
  const nodes: number[][] = [];
  const byKey = new Map<unknown, number[][]>();
  for (const [rank, key] of keys.entries()) {
    const candidates = byKey.get(key) ?? [];
    byKey.set(key, candidates);
    const node = candidates.find((ranks) => ranks.every((other) => together(other, rank)));
    if (node) node.push(rank);
    else nodes.push(candidates[candidates.push([rank]) - 1]);
  }
  return nodes;
}
