import type { Communicator } from '../../index.js';
import type { Options } from './options.js';
import { call, type Step } from './steps.js';

/** Milliseconds: a timed run, the least warm-up for the first run and for later ones, and the most for any. */
const RUN = 20;
const FIRST_WARM_UP = 250;
const WARM_UP = 60;
const LONGEST_WARM_UP = 500;
const LEAST_ITERATIONS = 20;
/** How far apart the times of batches may be and still agree. */
const SPREAD = 1.15;

/** One rank's timings, in microseconds a call. */
export interface Timing {
  readonly iterations: number;
  readonly time: number;
  /** Until the calls returned, which for a promise is before they completed. Needs `--report_cputime`. */
  readonly callTime: number;
  /** Of each iteration. Needs `--per_iter_timing`. */
  readonly times: Float64Array;
}

type Work = readonly (() => unknown)[];

// These two loops hold nothing but the calls: a reading of the clock costs a tenth of the fastest collective.
function repeatSync(work: Work, iterations: number): void {
  for (let i = 0; i < iterations; i++) for (let step = 0; step < work.length; step++) work[step]();
}

async function repeatPromises(work: Work, iterations: number): Promise<void> {
  for (let i = 0; i < iterations; i++) for (let step = 0; step < work.length; step++) await work[step]();
}

/** Everything goes into the device's stream, and only the end is awaited. */
async function repeatInStream(work: Work, iterations: number): Promise<void> {
  let last: unknown;
  for (let i = 0; i < iterations; i++) {
    for (let step = 0; step < work.length; step++) {
      // A failure lasts, so the last call reports it too.
      (last as Promise<unknown> | undefined)?.catch(ignore);
      last = work[step]();
    }
  }
  await last;
}

const ignore = () => {};
const REPEATERS = { sync: repeatSync, promise: repeatPromises, stream: repeatInStream };

/** Times iterations on every rank of `world` at once. */
export class Stopwatch {
  readonly #world: Communicator;
  readonly #options: Options;
  readonly #barrier: Step;
  #leastWarmUp = FIRST_WARM_UP;

  constructor(world: Communicator, options: Options) {
    this.#world = world;
    this.#options = options;
    this.#barrier = call(world, 'barrier');
  }

  /** Warms up, then times the steps. */
  async measure(steps: readonly Step[]): Promise<Timing> {
    const { warmUp, iterations, blocking, skip } = this.#options;
    const timed = blocking === 1 ? [...steps, this.#barrier] : steps;
    const filling = warmUp === 'auto' || iterations === 'auto' ? await this.#settle(timed, warmUp === 'auto') : 0;
    if (warmUp !== 'auto') await this.repeat(timed, warmUp);
    return this.#time(timed, iterations === 'auto' ? Math.max(LEAST_ITERATIONS, filling) + skip : iterations);
  }

  /** Runs the steps, untimed. */
  async repeat(steps: readonly Step[], iterations: number): Promise<void> {
    const { form, blocking } = this.#options;
    const work = steps.map((step) => (form === 'sync' ? step.sync : step.promise));
    await REPEATERS[form === 'stream' && blocking > 0 ? 'promise' : form](work, iterations);
  }

  /**
   * Runs growing batches to learn how many iterations fill a run. To warm up, it goes on until the JIT has had its time
   * and three batches in a row agree.
   */
  async #settle(steps: readonly Step[], warmUp: boolean): Promise<number> {
    const least = this.#leastWarmUp;
    this.#leastWarmUp = WARM_UP;
    for (let iterations = 1, spent = 0, recent = [0, 0, 0]; ; ) {
      const { time } = await this.#time(steps, iterations);
      // Every rank must take the same decisions, so all go by the slowest.
      const each = Math.max(1e-6, (this.#world.allReduceSync(time, { op: 'max' }) * this.#options.aggregate) / 1000);
      const filling = Math.ceil(RUN / each);
      spent += each * iterations;
      recent = [...recent.slice(1), each];
      const steady = Math.max(...recent) < Math.min(...recent) * SPREAD;
      const warm = spent > LONGEST_WARM_UP || (spent > least && steady);
      if (warmUp ? warm : filling <= iterations * 8) return filling;
      iterations = Math.min(iterations * 4, Math.ceil(filling / 2));
    }
  }

  async #time(steps: readonly Step[], iterations: number): Promise<Timing> {
    const { aggregate, blocking, cpuTime, perIteration } = this.#options;
    this.#barrier.sync();
    if (cpuTime || perIteration || blocking === 3) return this.#timeEach(steps, iterations);
    const start = performance.now();
    await this.repeat(steps, iterations);
    const time = ((performance.now() - start) * 1000) / (iterations * aggregate);
    return { iterations, time, callTime: time, times: new Float64Array() };
  }

  async #timeEach(steps: readonly Step[], iterations: number): Promise<Timing> {
    const { aggregate, blocking, form } = this.#options;
    const scale = 1000 / aggregate;
    const times = new Float64Array(iterations);
    let waiting = 0;
    for (let i = 0, start = performance.now(); i < iterations; i++) {
      for (const step of steps) {
        const pending = form === 'sync' ? step.sync() : step.promise();
        if (form === 'sync') continue;
        waiting -= performance.now() - start;
        await pending;
        waiting += performance.now() - start;
      }
      const end = performance.now();
      times[i] = (end - start) * scale;
      if (blocking === 3) this.#barrier.sync();
      start = blocking === 3 ? performance.now() : end;
    }
    const time = times.reduce((total, each) => total + each) / iterations;
    return { iterations, time, callTime: time - (waiting * scale) / iterations, times };
  }
}
