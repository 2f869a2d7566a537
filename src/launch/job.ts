import { formatId, localId } from '../bootstrap/unique-id.js';
import { CollectiveError } from '../errors/collective-error.js';
import { runtime } from '../os/runtime.js';
import type { FailurePolicy } from './checks.js';
import { accountOfFailure, type Failure, failureOfExit, failureOfThrown } from './failure.js';
import { Losses } from './losses.js';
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
interface JobSpec {
  readonly task: Task;
  readonly ranks: number;
  readonly mode: 'process' | 'thread';
  /** Milliseconds between asking the ranks to end and killing them. */
  readonly gracePeriod: number;
  /** Unless it is 'stop', the default, the job prints each failure as it happens. */
  readonly onFailure?: FailurePolicy;
  /** How many replacements the whole job may have. */
  readonly maxRestarts?: number;
  /** Whether lines of output start with their rank. */
  readonly prefix: boolean;
  /** Whether rank 0 reads this process's standard input. */
  readonly stdin?: boolean;
  /** Whether a rank that exits without reporting a result has failed. */
  readonly needsResult?: boolean;
  readonly nodeOptions?: readonly string[];
  /** A rank's changes to this process's environment; `undefined` unsets. */
  readonly env?: (rank: number) => NodeJS.ProcessEnv;
  /** Takes the place of printing, for a job that goes on after failures. */
  readonly announce?: (text: string, failure?: Failure) => void;
  readonly onNote?: (rank: number, value: unknown) => void;
}

/** How a job ended. */
interface JobResult {
  /** What the ranks returned, by rank. */
  readonly results: ReadonlyMap<number, unknown>;
  /** The first failure, unless the job was stopped before any or has survived them all. */
  readonly failure?: Failure;
  /** The ranks that the job went on without. */
  readonly lost: ReadonlyMap<number, Failure>;
}

/** The ranks of one job on this machine, from their start until the last has ended. */
export class Job {
  /** Resolves once every rank has ended and its output has been passed on. Never rejects. */
  readonly done: Promise<JobResult>;
  /** The ranks that have not yet ended. */
  readonly running = new Map<number, Rank>();
  readonly id = localId();

  readonly #spec: JobSpec;
  readonly #announce: NonNullable<JobSpec['announce']>;
  readonly #over = new AbortController();
  readonly #outputs = [new MergedOutput(process.stdout), new MergedOutput(process.stderr)];
  readonly #results = new Map<number, unknown>();
  /** Ranks that have reported an error. They are on their way out, and are left to run their exit handlers. */
  readonly #threw = new Set<number>();
  /** Ranks whose end is no failure, since it was asked for. */
  readonly #dismissed = new Set<number>();
  /** For the ranks that are replacements, how many communicators have let them in. */
  readonly #seats = new Map<number, number>();
  readonly #losses = new Losses();
  #restarts = 0;
  #failure: Failure | undefined;
  #stopping = false;
  #timer: NodeJS.Timeout | undefined;
  #absence: NodeJS.Timeout | undefined;
  #resolve: (result: JobResult) => void = () => {};

  constructor(spec: JobSpec) {
    if (runtime !== 'node') {
      throw new CollectiveError(
        'InvalidUsage',
        `Starting ranks needs Node; start those of ${runtime} yourself, with an id`,
      );
    }
    this.#spec = spec;
    this.#announce = spec.announce ?? ((text) => console.error(text));
    this.done = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    for (let rank = 0; rank < spec.ranks && !this.#failure; rank++) this.#add(rank);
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

  /** Kills a rank without counting that as a failure. */
  dismiss(rank: number): void {
    this.#dismissed.add(rank);
    this.running.get(rank)?.kill();
  }

  #add(rank: number): void {
    try {
      this.running.set(rank, this.#start(rank));
    } catch (error) {
      const failure = { ...failureOfThrown(rank, describeThrown(error)), what: 'could not be started' };
      this.#fail(failure);
      this.#giveUp(failure);
    }
  }

  #start(rank: number): Rank {
    const { task, ranks, mode, prefix, stdin = false, nodeOptions = [], env, onFailure } = this.#spec;
    const replacement = this.#seats.has(rank);
    const label = prefix ? `[${String(rank).padStart(String(ranks - 1).length)}] ` : '';
    const [stdout, stderr] = this.#outputs.map((output) => output.add(label));
    const variables = {
      ...process.env,
      // It tells node:test that this process's stdout leads to a test runner, which a rank's does not.
      NODE_TEST_CONTEXT: undefined,
      ...env?.(rank),
      TSCCL_ID: formatId(this.id),
      TSCCL_RANK: String(rank),
      TSCCL_SIZE: String(ranks),
      TSCCL_REPLACE: onFailure === 'replace' ? (replacement ? 'newcomer' : 'member') : undefined,
    };
    return (mode === 'thread' ? startThreadRank : startProcessRank)({
      task,
      env: Object.fromEntries(Object.entries(variables).filter(([, value]) => value !== undefined)),
      stdin: stdin && rank === 0 && !replacement,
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
    } else if (report.kind === 'seats') {
      this.#seats.set(rank, (this.#seats.get(rank) ?? 0) + report.change);
      this.#dismissUnwanted();
    } else if (!this.#threw.has(rank)) {
      this.#threw.add(rank);
      this.#fail(failureOfThrown(rank, report.thrown));
    }
  }

  #onExit(rank: number, exit: Exit): void {
    this.running.delete(rank);
    const succeeded = exit === 0 && (!this.#spec.needsResult || this.#results.has(rank));
    if (!succeeded && !this.#threw.has(rank)) this.#fail(failureOfExit(rank, exit));
    if (succeeded) this.#losses.finished(rank);
    else if (this.#spec.onFailure === 'replace') this.#replace(rank);
    this.#absence ??= setTimeout(() => this.#announceAbsence(rank), ABSENCE_MS);
    this.#dismissUnwanted();
    this.#finishIfOver();
  }

  /** Whether any rank is left that could let a replacement in. */
  get #hasMembers(): boolean {
    return [...this.running.keys()].some((rank) => this.#seats.get(rank) !== 0);
  }

  #replace(rank: number): void {
    if (this.#stopping || this.#dismissed.has(rank) || !this.#hasMembers) return;
    const { maxRestarts = 0 } = this.#spec;
    if (this.#restarts++ === maxRestarts) {
      this.#announce(`tsccl: stopping the job, which has had all of its ${maxRestarts} restarts`);
      return this.#giveUp(this.#losses.first);
    }
    this.#announce(`tsccl: replacing rank ${rank} (restart ${this.#restarts} of ${maxRestarts})`);
    this.#threw.delete(rank);
    this.#results.delete(rank);
    this.#seats.set(rank, 0);
    this.#add(rank);
  }

  #dismissUnwanted(): void {
    if (this.#seats.size === 0) return;
    // A replacement reports its seat before the others can finish, but the two may be read in either order.
    setImmediate(setImmediate, () => {
      if (!this.#hasMembers) for (const rank of this.running.keys()) this.dismiss(rank);
    });
  }

  #giveUp(failure: Failure | undefined): void {
    if (!this.#stopping) this.#failure = failure;
    this.stop();
  }

  /** Peers can learn of a failure before the launcher does, so their errors count only if no other follows. */
  #fail(failure: Failure): void {
    if (this.#stopping || this.#dismissed.has(failure.rank)) return;
    if ((this.#spec.onFailure ?? 'stop') !== 'stop') {
      this.#announce(accountOfFailure(failure), failure);
      this.#losses.add(failure);
    } else if (!isEcho(failure.thrown)) {
      this.#giveUp(failure);
    } else if (!this.#failure) {
      this.#failure = failure;
      this.#timer = setTimeout(() => this.stop(), ECHO_MS);
    }
  }

  async #announceAbsence(rank: number): Promise<void> {
    const { announceAbsence } = await import('./absence.js');
    announceAbsence(this.id, rank, this.#spec.ranks, this.#over.signal);
  }

  #finishIfOver(): void {
    if (this.running.size > 0) return;
    this.#over.abort();
    clearTimeout(this.#absence);
    clearTimeout(this.#timer);
    for (const output of this.#outputs) output.close();
    const failure = this.#failure ?? (this.#stopping ? undefined : this.#losses.fatal);
    this.#resolve({ results: this.#results, failure, lost: this.#losses.byRank });
  }
}
