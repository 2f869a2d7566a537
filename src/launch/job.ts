import { formatId, localId } from '../bootstrap/unique-id.js';
import { type Failure, failureOfExit, failureOfThrown } from './failure.js';
import { MergedOutput } from './output.js';
import { startProcessRank } from './process-rank.js';
import type { Exit, Rank, Report, Task } from './protocol.js';
import { startThreadRank } from './thread-rank.js';
import { describeThrown, isEcho } from './thrown.js';

/** How long an error that blames another rank waits for that rank's own account. */
const ECHO_MS = 1000;
/** Ranks that outlast the first to finish by this much might be waiting for it in `init`. */
const ABSENCE_MS = 100;

/** A job to start. Its values have been checked. */
export interface JobSpec {
  readonly task: Task;
  readonly ranks: number;
  readonly mode: 'process' | 'thread';
  /** Milliseconds between asking the ranks to end and killing them. */
  readonly gracePeriod: number;
  /** Whether lines of output start with their rank. */
  readonly prefix: boolean;
  /** Whether rank 0 reads this process's standard input. */
  readonly stdin?: boolean;
  /** Whether a rank that exits without reporting a result has failed. */
  readonly needsResult?: boolean;
  readonly nodeOptions?: readonly string[];
  /** A rank's changes to this process's environment; `undefined` unsets. */
  readonly env?: (rank: number) => NodeJS.ProcessEnv;
  readonly onNote?: (rank: number, value: unknown) => void;
}

/** How a job ended. */
export interface JobResult {
  /** What the ranks returned, by rank. */
  readonly results: ReadonlyMap<number, unknown>;
  /** The first failure, unless the job was stopped before any. */
  readonly failure?: Failure;
}

/** The ranks of one job on this machine, from their start until the last has ended. */
export class Job {
  /** Resolves once every rank has ended and its output has been passed on. Never rejects. */
  readonly done: Promise<JobResult>;
  /** The ranks that have not yet ended. */
  readonly running = new Map<number, Rank>();

  readonly #spec: JobSpec;
  readonly #id = formatId(localId());
  readonly #over = new AbortController();
  readonly #outputs = [new MergedOutput(process.stdout), new MergedOutput(process.stderr)];
  readonly #results = new Map<number, unknown>();
  /** Ranks that have reported an error. They are on their way out, and are left to run their exit handlers. */
  readonly #threw = new Set<number>();
  #failure: Failure | undefined;
  #stopping = false;
  #timer: NodeJS.Timeout | undefined;
  #absence: NodeJS.Timeout | undefined;
  #resolve: (result: JobResult) => void = () => {};

  constructor(spec: JobSpec) {
    this.#spec = spec;
    this.done = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    for (let rank = 0; rank < spec.ranks && !this.#failure; rank++) {
      try {
        this.running.set(rank, this.#start(rank));
      } catch (error) {
        this.#fail({ ...failureOfThrown(rank, describeThrown(error)), what: 'could not be started' });
      }
    }
    this.#finishIfOver();
  }

  /** Asks every rank to end, and kills those that are left after the grace period. */
  stop(signal: NodeJS.Signals = 'SIGTERM'): void {
    if (this.#stopping || this.running.size === 0) return;
    this.#stopping = true;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      for (const rank of this.running.values()) rank.kill();
    }, this.#spec.gracePeriod);
    for (const [index, rank] of this.running) if (!this.#threw.has(index)) rank.stop(signal);
  }

  #start(rank: number): Rank {
    const { task, ranks, mode, prefix, stdin = false, nodeOptions = [], env } = this.#spec;
    const label = prefix ? `[${String(rank).padStart(String(ranks - 1).length)}] ` : '';
    const [stdout, stderr] = this.#outputs.map((output) => output.add(label));
    const variables = {
      ...process.env,
      // It tells node:test that this process's stdout leads to a test runner, which a rank's does not.
      NODE_TEST_CONTEXT: undefined,
      ...env?.(rank),
      TSCCL_ID: this.#id,
      TSCCL_RANK: String(rank),
      TSCCL_SIZE: String(ranks),
    };
    return (mode === 'thread' ? startThreadRank : startProcessRank)({
      task,
      env: Object.fromEntries(Object.entries(variables).filter(([, value]) => value !== undefined)),
      stdin: stdin && rank === 0,
      nodeOptions,
      stdout: stdout.write,
      stderr: stderr.write,
      onReport: (report) => this.#onReport(rank, report),
      onExit: (exit) => {
        stdout.end();
        stderr.end();
        this.#onExit(rank, exit);
      },
    });
  }

  #onReport(rank: number, report: Report): void {
    if (report.kind === 'returned') {
      this.#results.set(rank, report.value);
    } else if (report.kind === 'note') {
      this.#spec.onNote?.(rank, report.value);
    } else if (!this.#threw.has(rank)) {
      this.#threw.add(rank);
      this.#fail(failureOfThrown(rank, report.thrown));
    }
  }

  #onExit(rank: number, exit: Exit): void {
    this.running.delete(rank);
    const succeeded = exit === 0 && (!this.#spec.needsResult || this.#results.has(rank));
    if (!succeeded && !this.#threw.has(rank)) this.#fail(failureOfExit(rank, exit));
    if (succeeded) this.#absence ??= setTimeout(() => this.#announceAbsence(rank), ABSENCE_MS);
    this.#finishIfOver();
  }

  /** Peers can learn of a failure before the launcher does, so their errors count only if no other follows. */
  #fail(failure: Failure): void {
    if (this.#stopping) return;
    if (!isEcho(failure.thrown)) {
      this.#failure = failure;
      this.stop();
    } else if (!this.#failure) {
      this.#failure = failure;
      this.#timer = setTimeout(() => this.stop(), ECHO_MS);
    }
  }

  async #announceAbsence(rank: number): Promise<void> {
    const { announceAbsence } = await import('./absence.js');
    announceAbsence(this.#id, rank, this.#spec.ranks, this.#over.signal);
  }

  #finishIfOver(): void {
    if (this.running.size > 0) return;
    this.#over.abort();
    clearTimeout(this.#absence);
    clearTimeout(this.#timer);
    for (const output of this.#outputs) output.close();
    this.#resolve({ results: this.#results, failure: this.#failure });
  }
}
