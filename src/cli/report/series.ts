// Turns results in nccl-tests' JSON, ours or its own, into lines to draw.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { CollectiveError } from '../../errors/collective-error.js';
import { groupBy } from '../group-by.js';

export const PLACEMENTS = ['out_of_place', 'in_place'] as const;

export interface Point {
  readonly bytes: number;
  readonly microseconds: number;
  /** Bus bandwidth, in GB/s. */
  readonly bandwidth: number;
  readonly wrong: number;
}

/** One run's sizes for one type, operator and root. */
export type Series = { readonly label: string } & Record<(typeof PLACEMENTS)[number], Point[]>;

type Fields = Record<string, unknown>;

interface Results {
  readonly results: readonly object[];
  readonly args?: readonly string[];
  readonly nccl_version?: unknown;
  readonly config?: {
    readonly collective?: string;
    readonly devices?: readonly unknown[];
    readonly nthreads?: number;
    readonly ngpus?: number;
  };
}

/** A run of several cycles has several rows of each size, of which the one with the median time stands. */
function pointsOf(rows: readonly Fields[], placement: string): Point[] {
  const all: Point[] = [];
  for (const row of rows) {
    const { time, cpu_time, bus_bw, nwrong } = (row[placement] ?? {}) as Fields;
    const [bytes, microseconds, bandwidth] = [row.size, time ?? cpu_time, bus_bw].map(Number);
    // Neither axis of a logarithmic chart has room for 0.
    if (!(bytes > 0 && microseconds > 0 && Number.isFinite(bandwidth))) continue;
    all.push({ bytes, microseconds, bandwidth, wrong: Number(nwrong) || 0 });
  }
  const middle = (points: Point[]) => ({
    ...points.sort((a, b) => a.microseconds - b.microseconds)[points.length >> 1],
    wrong: points.reduce((sum, { wrong }) => sum + wrong, 0),
  });
  return groupBy(all, ({ bytes }) => bytes)
    .map(middle)
    .sort((a, b) => a.bytes - b.bytes);
}

export function seriesOf(name: string, { results, args, nccl_version, config }: Results): Series[] {
  const collective = config?.collective ?? basename(String(args?.[0] ?? '')).replace(/_perf.*/, '');
  const library = nccl_version === undefined ? 'tsccl' : 'NCCL';
  // nccl-tests lists one device for each process, and none without MPI.
  const { devices = [{}], nthreads = 1, ngpus = 1 } = config ?? {};
  const ranks = `${devices.length * (library === 'NCCL' ? nthreads * ngpus : 1)} ranks`;
  const labelOf = (row: Fields) => {
    const root = Number(row.root) >= 0 && `root ${Number(row.root)}`;
    const operator = String(row.redop ?? '').trim();
    const details = [`${library} ${collective}`.trim(), ranks, row.type, operator !== 'none' && operator, root];
    return `${name}: ${details.filter(Boolean).join(', ')}`;
  };
  return groupBy(results as Fields[], labelOf).map((rows) => ({
    label: labelOf(rows[0]),
    out_of_place: pointsOf(rows, 'out_of_place'),
    in_place: pointsOf(rows, 'in_place'),
  }));
}

export function readSeries(path: string): Series[] {
  const refuse = (why: string) => new CollectiveError('InvalidArgument', `\`--overlay\` cannot use ${path}: ${why}`);
  let document: Results | null;
  try {
    document = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw refuse(error instanceof SyntaxError ? 'it is not JSON, such as -J writes' : (error as Error).message);
  }
  const rows = document?.results;
  if (!document || !Array.isArray(rows) || !rows.every((row) => typeof row === 'object' && row !== null)) {
    throw refuse('it has no list of `results`, as the JSON of tsccl perf and nccl-tests has');
  }
  const series = seriesOf(basename(path), document);
  if (series.some((each) => PLACEMENTS.some((placement) => each[placement].length > 0))) return series;
  throw refuse('it has no row with a size and a time');
}
