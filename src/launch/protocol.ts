import type { Thrown } from './thrown.js';

/** What every rank of a job does. */
export type Task =
  /** Run `file` as the main module, with `args` as its command line. */
  | { readonly kind: 'script'; readonly file: string; readonly args: readonly string[] }
  /** Call the default export of `file` with a communicator and `args`. */
  | { readonly kind: 'function'; readonly file: string; readonly args: readonly unknown[] };

/** What a rank tells its launcher. */
export type Report =
  | { readonly kind: 'returned'; readonly value: unknown }
  | { readonly kind: 'threw'; readonly thrown: Thrown }
  /** A replacement has been given a seat in a communicator that is growing, or has lost it again. */
  | { readonly kind: 'seats'; readonly change: 1 | -1 }
  /** For whoever started the job. */
  | { readonly kind: 'note'; readonly value: unknown };

/** How a rank ended: with an exit code, or killed by a signal. */
export type Exit = number | NodeJS.Signals;

export type OutputName = 'stdout' | 'stderr';

/** Takes a rank's output, and calls `done` when it can take more. */
export type Output = (chunk: Uint8Array, done: () => void) => void;

/** What it takes to start one rank, and where its news goes. */
export interface RankSetup {
  readonly task: Task;
  readonly env: NodeJS.ProcessEnv;
  /** Whether the rank reads the launcher's standard input. */
  readonly stdin: boolean;
  /** More options for Node itself. Threads take none. */
  readonly nodeOptions: readonly string[];
  readonly stdout: Output;
  readonly stderr: Output;
  onReport(report: Report): void;
  /** Called once, after the rank's last report and output. */
  onExit(exit: Exit): void;
}

/** A started rank. Once it has ended, these do nothing. */
export interface Rank {
  /** Sends a signal to the rank alone. Threads cannot receive one. */
  signal(signal: NodeJS.Signals): void;
  /** Sends a signal to the rank and the processes it started. */
  signalAll(signal: NodeJS.Signals): void;
  /** Asks the rank to end. */
  stop(signal: NodeJS.Signals): void;
  /** Ends the rank without asking. */
  kill(): void;
}
