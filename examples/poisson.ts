// Conjugate gradients for Poisson's equation on a square grid, of which each rank holds a band of rows.

/** What the solver needs of a communicator. */
export interface Ranks {
  readonly rank: number;
  readonly size: number;
  allReduce(value: number): Promise<number>;
  send(row: Float64Array, peer: number): Promise<unknown>;
  recv(row: Float64Array, peer: number): Promise<unknown>;
}

/** Applies the five-point stencil to rows `first` to `last` of `p`, and returns their part of p · Ap. */
function applyStencil(p: Float64Array, ap: Float64Array, width: number, first: number, last: number): number {
  let dot = 0;
  for (let row = first; row <= last; row++) {
    for (let at = row * width + 1; at < (row + 1) * width - 1; at++) {
      ap[at] = 4 * p[at] - p[at - 1] - p[at + 1] - p[at - width] - p[at + width];
      dot += p[at] * ap[at];
    }
  }
  return dot;
}

/** Steps along `p`, and returns this band's part of the new r · r. */
function descend(
  x: Float64Array,
  r: Float64Array,
  p: Float64Array,
  ap: Float64Array,
  alpha: number,
  width: number,
): number {
  let dot = 0;
  for (let at = width; at < x.length - width; at++) {
    x[at] += alpha * p[at];
    r[at] -= alpha * ap[at];
    dot += r[at] * r[at];
  }
  return dot;
}

function turn(p: Float64Array, r: Float64Array, beta: number): void {
  for (let at = 0; at < p.length; at++) p[at] = r[at] + beta * p[at];
}

export async function solve(comm: Ranks, side: number) {
  const { rank, size } = comm;
  const top = Math.floor((side * rank) / size);
  const rows = Math.floor((side * (rank + 1)) / size) - top;
  // A border all round: the grid's edge, which is 0, or the halo of a neighbour's rows.
  const width = side + 2;
  const [x, r, p, ap] = [0, 0, 0, 0].map(() => new Float64Array((rows + 2) * width));
  for (let row = 1; row <= rows; row++)
    r.fill(1 + Math.sin((7 * (top + row)) / side), row * width + 1, (row + 1) * width - 1);
  p.set(r);
  const rowOf = (row: number) => p.subarray(row * width, (row + 1) * width);
  const neighbours = [
    { peer: rank - 1, edge: rowOf(1), halo: rowOf(0) },
    { peer: rank + 1, edge: rowOf(rows), halo: rowOf(rows + 1) },
  ].filter(({ peer }) => peer >= 0 && peer < size);

  const first = await comm.allReduce(r.reduce((sum, value) => sum + value * value));
  const start = performance.now();
  let iterations = 0;
  for (let residual = first; residual > 1e-12 * first; iterations++) {
    // The halos travel while the rows that do not need them are computed.
    const sends = neighbours.map(({ peer, edge }) => comm.send(edge, peer));
    const receives = neighbours.map(({ peer, halo }) => comm.recv(halo, peer));
    let dot = applyStencil(p, ap, width, 2, rows - 1);
    await Promise.all([...sends, ...receives]);
    dot += applyStencil(p, ap, width, 1, 1) + applyStencil(p, ap, width, rows, rows);

    const next = await comm.allReduce(descend(x, r, p, ap, residual / (await comm.allReduce(dot)), width));
    turn(p, r, next / residual);
    residual = next;
  }
  const ms = Math.round(performance.now() - start);
  return {
    ranks: size,
    iterations,
    mean: (await comm.allReduce(x.reduce((sum, value) => sum + value))) / side ** 2,
    ms,
  };
}
