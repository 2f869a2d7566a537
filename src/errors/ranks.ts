/** Names ranks for a message: "rank 2", "ranks 0-3, 7". The list may be unsorted and hold repeats. */
export function formatRanks(ranks: readonly number[]): string {
  const sorted = [...new Set(ranks)].sort((a, b) => a - b);
  if (sorted.length === 0) return 'no ranks';
  const runs: { first: number; last: number }[] = [];
  for (const rank of sorted) {
    const run = runs.at(-1);
    if (run?.last === rank - 1) run.last = rank;
    else runs.push({ first: rank, last: rank });
  }
  const list = runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(', ');
  return `${sorted.length === 1 ? 'rank' : 'ranks'} ${list}`;
}

/**
 * Groups ranks by the value that each holds, `values[rank]`, skipping `undefined`.
 * The largest group comes first; of equal groups, the one with the lowest rank.
 */
export function groupRanks(values: readonly (string | undefined)[]): { value: string; ranks: number[] }[] {
  const groups = new Map<string, number[]>();
  for (const [rank, value] of values.entries()) {
    if (value === undefined) continue;
    const ranks = groups.get(value) ?? [];
    ranks.push(rank);
    groups.set(value, ranks);
  }
  // The sort is stable, and the map is in order of lowest rank.
  return [...groups].map(([value, ranks]) => ({ value, ranks })).sort((a, b) => b.ranks.length - a.ranks.length);
}
