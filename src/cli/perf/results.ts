// What a run reports. The names are those of nccl-tests' JSON.

/** One half of a row. Times are in microseconds, and bandwidths in GB/s. */
export interface Cell {
  readonly time?: number;
  readonly cpu_time?: number;
  readonly alg_bw: number;
  readonly bus_bw: number;
  readonly nwrong: number | null;
}

export type PerIteration = ReturnType<typeof statistics>;

export interface Row {
  readonly size: number;
  readonly count: number;
  readonly type: string;
  readonly redop: string;
  readonly root: number;
  readonly out_of_place: Cell;
  readonly in_place: Cell;
  readonly out_of_place_per_iter?: PerIteration;
  readonly in_place_per_iter?: PerIteration;
  /** Of the half that is out of place. */
  readonly actual_iterations: number;
}

export interface Member {
  readonly rank: number;
  readonly group: number;
  readonly pid: number;
  readonly hostname: string;
  readonly device: number | 'cpu';
  readonly device_info: string;
  /** Those that lead to the other ranks of its group. */
  readonly transports: readonly string[];
}

export interface Outcome {
  readonly out_of_bounds: { readonly count: number; readonly okay: boolean };
  readonly average_bus_bandwidth: { readonly bandwidth: number; readonly okay: boolean | 'unchecked' };
  /** The most resident bytes of any rank's process. */
  readonly memory?: { readonly initial: number; readonly peak: number };
  readonly errors: readonly string[];
}

/** Where a run's results go, as they are measured. */
export interface Report {
  row(row: Row): void;
  end(outcome: Outcome): void;
}

/** The statistics of single iterations, each as long as its slowest rank took, without the first `skip`. */
export function statistics(own: Float64Array, slowest: Float64Array, skip: number) {
  const sorted = slowest.slice(skip).sort();
  const percentile = (percent: number) => sorted[Math.max(0, Math.ceil((sorted.length * percent) / 100) - 1)];
  const mean = sorted.reduce((total, time) => total + time, 0) / sorted.length;
  const deviation = Math.sqrt(sorted.reduce((total, time) => total + (time - mean) ** 2, 0) / sorted.length);
  return {
    skipped_iterations: skip,
    min_us: percentile(0),
    max_us: percentile(100),
    avg_us: mean,
    p50_us: percentile(50),
    p95_us: percentile(95),
    p99_us: percentile(99),
    stdev_us: deviation,
    cv_pct: (100 * deviation) / mean,
    times_us: [...own],
    per_process_max_times_us: [...slowest],
  };
}
