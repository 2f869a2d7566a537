import type { Communicator } from '../../index.js';
import { TYPE_NAMED } from '../../kernels/table.js';
import { COLLECTIVES, type Collective } from './collectives.js';
import type { Subject } from './devices.js';
import { labelOf, type Options, refusal } from './options.js';
import { type Cell, type Row, statistics } from './results.js';
import { together } from './steps.js';
import { Stopwatch } from './timing.js';
import { Buffers, type Case, Trial } from './trial.js';

function* sizes({ minBytes, maxBytes, stepBytes, stepFactor }: Options): Generator<number> {
  for (let bytes = minBytes; bytes <= maxBytes; bytes = stepFactor > 1 ? bytes * stepFactor || 1 : bytes + stepBytes) {
    yield bytes;
  }
}

/** The rows of a run. The collective runs on this thread's `subjects`; times and errors are combined over `world`. */
export class Sweep {
  readonly #world: Communicator;
  readonly #subjects: readonly Subject[];
  readonly #options: Options;
  readonly #collective: Collective;
  readonly #stopwatch: Stopwatch;
  readonly #roots: number[];
  #rounds = 0;

  /** Refuses, on every rank, options that do not suit the size of some group. */
  constructor(world: Communicator, subjects: readonly Subject[], options: Options) {
    this.#world = world;
    this.#subjects = subjects;
    this.#options = options;
    this.#collective = COLLECTIVES[options.collective];
    this.#stopwatch = new Stopwatch(world, options);

    const { rooted, powerOfTwo } = this.#collective;
    const groupSizes = [...world.allGatherSync(Int32Array.of(subjects[0].comm.size))];
    const smallest = Math.min(...groupSizes);
    const uneven = groupSizes.find((size) => size & (size - 1));
    if (powerOfTwo && uneven) throw refusal(`${options.collective} needs a power of two of ranks; got ${uneven}`);
    const { root } = options;
    if (root >= smallest) throw refusal(`\`--root\` must be -1 or a rank from 0 to ${smallest - 1}; got ${root}`);
    this.#roots = !rooted ? [-1] : root < 0 ? [...Array(smallest).keys()] : [root];
  }

  /** How many rows there will be. */
  get length(): number {
    const { dtypes, operators, cycles } = this.#options;
    let steps = 0;
    for (const _ of sizes(this.#options)) steps++;
    return cycles * dtypes.length * (this.#collective.reduces ? operators.length : 1) * this.#roots.length * steps;
  }

  async *rows(): AsyncGenerator<Row> {
    const { dtypes, operators, cycles } = this.#options;
    for (let cycle = 0; cycle < cycles; cycle++) {
      for (const type of dtypes.map((name) => TYPE_NAMED[name])) {
        const buffers = this.#subjects.map((subject) => new Buffers(subject, type, this.#options));
        for (const operator of this.#collective.reduces ? operators : (['sum'] as const)) {
          for (const root of this.#roots) {
            for (const bytes of sizes(this.#options)) yield await this.#row({ type, operator, root, bytes }, buffers);
          }
        }
        for (const own of buffers) own.release();
      }
    }
  }

  async #row(each: Case, buffers: Buffers[]): Promise<Row> {
    const apart = await this.#half(each, buffers, false);
    const inPlace = await this.#half(each, buffers, true);
    return {
      size: apart.layout.total * each.type.bytes,
      count: apart.layout.count,
      type: labelOf(each.type.name),
      redop: this.#collective.reduces ? each.operator : 'none',
      root: each.root,
      out_of_place: apart.cell,
      in_place: inPlace.cell,
      out_of_place_per_iter: apart.perIteration,
      in_place_per_iter: inPlace.perIteration,
      actual_iterations: apart.iterations,
    };
  }

  async #half(each: Case, buffers: Buffers[], inPlace: boolean) {
    const { checks, cpuTime, perIteration, skip } = this.#options;
    const trials = this.#subjects.map(
      ({ comm }, index) => new Trial(comm, this.#collective, each, buffers[index], inPlace),
    );
    const steps = trials[0].steps.map((_, index) => together(trials.map((trial) => trial.steps[index])));
    const { layout } = trials[0];
    const prepare = () => {
      const round = ++this.#rounds;
      return Promise.all(trials.map((trial) => trial.prepare(round)));
    };
    await prepare();
    const { iterations, times, ...own } = await this.#stopwatch.measure(steps);
    // This comes first so that no rank starts on its check while one that shares its core is still being timed.
    const [time, callTime] = this.#combine([own.time, own.callTime]);

    let wrong = 0;
    for (let round = 0; round < checks; round++) {
      const counters = await prepare();
      await this.#stopwatch.repeat(steps, 1);
      for (const countWrong of counters) wrong += await countWrong();
    }

    const bandwidth = ((layout.moved ?? layout.total) * each.type.bytes) / time / 1000 || 0;
    const cell: Cell = {
      ...(cpuTime ? { cpu_time: callTime } : { time }),
      alg_bw: bandwidth,
      bus_bw: bandwidth * this.#collective.busFactor(this.#subjects[0].comm.size),
      nwrong: checks > 0 ? this.#world.allReduceSync(wrong) : null,
    };
    const slowest = perIteration ? this.#world.allReduceSync(times.slice(), { op: 'max' }) : undefined;
    return { layout, cell, iterations, perIteration: slowest && statistics(times, slowest, skip) };
  }

  /** The ranks' times as `--average` asks for them. */
  #combine(times: number[]): number[] {
    const { average } = this.#options;
    if (average === 0) return this.#world.allReduceSync(this.#world.rank === 0 ? times : times.map(() => 0));
    return this.#world.allReduceSync(times, { op: (['avg', 'min', 'max'] as const)[average - 1] });
  }
}
