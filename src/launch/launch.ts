import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import type { FailurePolicy } from './checks.js';

/** Options of {@link launch}. */
export interface LaunchOptions {
  /** How many ranks to start. */
  ranks: number;
  /** Whether each rank is a process (the default) or a worker thread of this process. */
  mode?: 'process' | 'thread';
  /** Passed to every rank after the communicator, as structured clones. */
  args?: readonly unknown[];
  /** Changes to the environment that the ranks inherit; `undefined` unsets a variable. */
  env?: Readonly<Record<string, string | undefined>>;
  /** When a rank fails, the others are stopped (the default), go on, or go on while a replacement is started. */
  onFailure?: FailurePolicy;
  /** With `onFailure: 'replace'`, how many replacements the whole job may have. The default is 10. */
  maxRestarts?: number;
  /** Stops the ranks; `launch` then rejects with the code `Aborted`. */
  signal?: AbortSignal;
  /** Milliseconds between asking the ranks to end and killing them. The default is 3000. */
  gracePeriod?: number;
  /** Whether each line of output starts with its rank, as it does by default. */
  prefix?: boolean;
}

const OPTIONS = ['ranks', 'mode', 'args', 'env', 'onFailure', 'maxRestarts', 'signal', 'gracePeriod', 'prefix'];

/**
 * Starts ranks on this machine. Each calls the default export of `module` with its communicator and `args`.
 * Settles only when all of them have ended.
 *
 * @param module A JavaScript or TypeScript file: its URL, or its path from the working directory.
 * @returns What the ranks returned, in rank order.
 * @throws A `RemoteError` whose `ranks` holds the first rank to fail, and whose `cause` is what that rank threw.
 * @example
 * // sum.js: export default (comm, step) => comm.allReduce(comm.rank * step);
 * await launch(new URL('./sum.js', import.meta.url), { ranks: 3, args: [10] }); // [30, 30, 30]
 */
export function launch<Result = unknown>(
  module: string | URL,
  options: LaunchOptions & { onFailure?: 'stop' },
): Promise<Result[]>;
/** A job that goes on after a failure has that rank's error, or its replacement's result, in place of its result. */
export function launch<Result = unknown>(
  module: string | URL,
  options: LaunchOptions,
): Promise<(Result | CollectiveError)[]>;
export async function launch(module: string | URL, options: LaunchOptions): Promise<unknown[]> {
  // Every rank imports this file, and few of them launch anything.
  const [{ checkSize }, checks, { Job }, { errorOfFailure }, { encodeFrame }] = await Promise.all([
    import('../bootstrap/seat.js'),
    import('./checks.js'),
    import('./job.js'),
    import('./failure.js'),
    import('./frames.js'),
  ]);
  const file = checks.checkFile('module', module);
  checks.checkKeys('options', options, OPTIONS);
  const { mode = 'process', args = [], env = {}, onFailure = 'stop', prefix = true, signal } = options;
  const ranks = checkSize(options.ranks, 'ranks');
  const gracePeriod = checks.checkDelay('gracePeriod', options.gracePeriod ?? checks.DEFAULT_GRACE_PERIOD);
  checks.checkEnv('env', env);
  checks.checkOnFailure('onFailure', onFailure);
  const maxRestarts = checks.checkRestarts('maxRestarts', options.maxRestarts, onFailure);
  if (mode !== 'process' && mode !== 'thread') throw invalid('mode', "'process' or 'thread'", mode);
  if (typeof prefix !== 'boolean') throw invalid('prefix', 'true or false', prefix);
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw invalid('signal', 'an AbortSignal', signal);
  if (!Array.isArray(args)) throw invalid('args', 'an array', args);
  try {
    (mode === 'thread' ? structuredClone : encodeFrame)(args);
  } catch (cause) {
    const message = `\`args\` must be structured-cloneable to a ${mode}: ${(cause as Error).message}`;
    throw new CollectiveError('InvalidArgument', message, { cause });
  }

  const aborted = () => new CollectiveError('Aborted', 'launch was aborted by its signal', { cause: signal?.reason });
  if (signal?.aborted) throw aborted();
  const task = { kind: 'function', file, args } as const;
  const job = new Job({
    task,
    ranks,
    mode,
    gracePeriod,
    onFailure,
    maxRestarts,
    prefix,
    needsResult: true,
    env: () => env,
  });
  const stop = () => job.stop();
  signal?.addEventListener('abort', stop);
  const { results, failure, lost } = await job.done;
  signal?.removeEventListener('abort', stop);

  if (failure) throw errorOfFailure(failure);
  if (signal?.aborted) throw aborted();
  return Array.from({ length: ranks }, (_, rank) => {
    const loss = lost.get(rank);
    return loss ? errorOfFailure(loss) : results.get(rank);
  });
}
