import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { changeEnv } from './environment.js';

/** Whether one line of `log` holds both strings. */
export function logHasLineContainingBoth(log: string, first: string, second: string): boolean {
  return log.split('\n').some((line) => line.includes(first) && line.includes(second));
}

function createLogFile(stem: string, test: string, rank: number): string {
  const directory = process.env.RCCL_TEST_LOG_DIR || tmpdir();
  const label = test.replace(/[^\w.-]+/g, '_').slice(0, 80);
  const path = resolve(directory, `${stem}_pid${process.pid}_${label}_${randomBytes(4).toString('hex')}.log`);
  mkdirSync(directory, { recursive: true });
  writeFileSync(path, `# ${JSON.stringify(test)}, rank ${rank}, pid ${process.pid}\n`, { flag: 'wx', mode: 0o600 });
  return path;
}

const logInto = (path: string) => changeEnv({ NCCL_DEBUG_FILE: path.replaceAll('%', '%%') });

/** Passes a copy of all that is written to `process.stdout` and `process.stderr`, until the result is called. */
function copyOutput(copy: (chunk: string | Uint8Array) => void): () => void {
  const undo = [process.stdout, process.stderr].map((stream) => {
    const { write } = stream;
    stream.write = (...args: unknown[]) => {
      copy(args[0] as string | Uint8Array);
      return Reflect.apply(write, stream, args);
    };
    return () => Object.assign(stream, { write });
  });
  return () => {
    for (const restore of undo.splice(0)) restore();
  };
}

/** With `RCCL_MPI_LOG_ALL_RANKS=1`, keeps this rank's output and log in a file until the result is called. */
export function keepRankLog(test: string, rank: number): () => void {
  if (process.env.RCCL_MPI_LOG_ALL_RANKS !== '1') return () => {};
  const path = createLogFile(`rccl_test_rank_${rank}`, test, rank);
  const stopCopying = copyOutput((chunk) => appendFileSync(path, chunk));
  const restoreEnv = process.env.NCCL_DEBUG_FILE ? undefined : logInto(path);
  return () => {
    restoreEnv?.();
    stopCopying();
  };
}

/** The log of the communicators that one rank creates from now on. Disposing of it leaves out later ones. */
export class LogCapture implements Disposable {
  /** The file that the log goes to. */
  readonly path: string;
  readonly #output: Buffer[] = [];
  readonly #stops: (() => void)[];

  /** @internal */
  constructor(test: string, rank: number) {
    this.path = createLogFile(`rccl_capture_rank_${rank}`, test, rank);
    this.#stops = [logInto(this.path), copyOutput((chunk) => this.#output.push(Buffer.from(chunk)))];
  }

  /** Everything that has been logged so far. */
  read(): string {
    const text = readFileSync(this.path, 'utf8');
    return text.slice(text.indexOf('\n') + 1);
  }

  /** What the rank itself has written to standard output and standard error meanwhile. */
  readOutput(): string {
    return Buffer.concat(this.#output).toString();
  }

  [Symbol.dispose](): void {
    for (const stop of this.#stops) stop();
  }

  /** @internal Deletes the file, unless it may be wanted. Returns whether it was kept. */
  finish(failed: boolean): boolean {
    const keep = (failed && this.read() !== '') || process.env.RCCL_KEEP_TEST_LOGS !== undefined;
    if (!keep) rmSync(this.path, { force: true });
    return keep;
  }
}
