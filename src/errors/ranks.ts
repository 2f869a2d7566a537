/** The first and last of each stretch of consecutive ranks. The list may be unsorted and hold repeats. */
export function runsOf(ranks: readonly number[]): [number, number][] {
  const runs: [number, number][] = [];
  for (const rank of [...new Set(ranks)].sort((a, b) => a - b)) {
    const last = runs.at(-1);
    if (last?.[1] === rank - 1) last[1] = rank;
    else runs.push([rank, rank]);
  }
  return runs;
}

export function ranksIn(runs: readonly (readonly [number, number])[]): number[] {
  return runs.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, index) => first + index));
}

/** Names ranks for a message: "rank 2", "ranks 0-3, 7". */
export function formatRanks(ranks: readonly number[]): string {
  const list = runsOf(ranks).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return list.length === 0 ? 'no ranks' : `${new Set(ranks).size === 1 ? 'rank' : 'ranks'} ${list.join(', ')}`;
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
