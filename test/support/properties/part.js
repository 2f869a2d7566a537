// One rank's part in a generated call: its data, and what the oracle says that it should get.
import assert from 'node:assert/strict';
import { inlineBytes } from '../../../dist/algorithms/protocols.js';
import { Geometry } from '../../../dist/transports/geometry.js';
import { arrayOf, assertSame, randomArray, reduceOracle } from '../oracle.js';
import { Arrays, haveSameBytes, repeat } from './arrays.js';

/** Data repeats with this period, so the oracle's work stays small at any length. No chunk is a multiple of it. */
const PERIOD = 251;

/** Bounds a block, so that one for each pair of ranks comes to no more than this. */
const MAX_BYTES = 6 * 2 ** 20;

const SCALES = { integer: [3, -1, 0, 2 ** 40 + 1], exact: [2, 0.5, -1, 1], rounded: [0.1, -1 / 3, 7, 1e-3] };

/** Ranks in one thread share a call's data and results. */
const memos = new WeakMap();

export const sum = (lengths) => lengths.reduce((total, length) => total + length, 0);
export const rotating = (list, index) => list[index % list.length];

export class Part {
  #chunk;
  #exact;

  constructor(comm, { config, env }, call) {
    const { rank, size } = comm;
    Object.assign(this, { call, rank, size, root: call.root % size, choices: rotating(call.ranks, rank) });
    this.ranks = Array.from({ length: size }, (_, each) => each);
    this.arrays = new Arrays(comm, call.dtype);
    const widest = Math.max(...comm.peers.map(({ node }) => comm.peers.filter((peer) => peer.node === node).length));
    const bufferBytes = env.NCCL_BUFFSIZE && Number(env.NCCL_BUFFSIZE);
    const { slotBytes } = new Geometry(size, comm.channels, bufferBytes, false, { local: widest, widest })
      .collectivePool;
    const staged = config.protocol?.includes('Simple') ?? true;
    this.#chunk = (staged ? slotBytes : inlineBytes([config.protocol])) / arrayOf(call.dtype).BYTES_PER_ELEMENT;
    // Where the order is the algorithm's own, floats must be those whose sums and products do not depend on it.
    const inRankOrder = config.deterministic || ['DDA', 'Chain'].includes(config.algorithm);
    this.#exact = !inRankOrder && ['sum', 'avg', 'prod'].includes(call.op);
    if (!memos.has(call)) memos.set(call, new Map());
  }

  /** One of the call's lengths, in elements. */
  length(index) {
    const { chunks, elements } = rotating(this.call.lengths, index);
    const most = Math.ceil(MAX_BYTES / this.size ** 2 / arrayOf(this.call.dtype).BYTES_PER_ELEMENT);
    return Math.min(Math.floor(chunks * this.#chunk), most) + elements;
  }

  scale(rank = this.rank) {
    const { dtype, scaled, ranks } = this.call;
    const kind = !dtype.includes('float') ? 'integer' : this.#exact ? 'exact' : 'rounded';
    return scaled ? SCALES[kind][rotating(ranks, rank).scale] : undefined;
  }

  /** The options that say what the data is and how it is reduced. Defaults are sometimes left to be that. */
  get arithmetic() {
    const { dtype, op } = this.call;
    const terse = this.choices.style % 2 === 0;
    const inferred = /int|float(32|64)/.test(dtype);
    return {
      dtype: terse && inferred ? undefined : dtype,
      op: terse && op === 'sum' ? undefined : op,
      scale: this.scale(),
    };
  }

  /** Fills an array with this rank's data. */
  fill(array, origin = 0) {
    return repeat(this.#tile(this.rank), array, origin);
  }

  /** Elements of one rank's data, or of the reduction over a list of ranks. */
  block(source, length, origin = 0) {
    const tile = Array.isArray(source) ? this.#reduction(source) : this.#tile(source);
    return repeat(tile, new tile.constructor(length), origin);
  }

  /** Asserts that an array holds these blocks end to end. A copy keeps even the payload of a NaN. */
  assertHolds(array, blocks) {
    const { dtype, op } = this.call;
    const label = `rank ${this.rank}`;
    assert.ok(array instanceof arrayOf(dtype), `${label}: the result is no ${arrayOf(dtype).name}`);
    assert.equal(
      array.length,
      sum(blocks.map(({ length }) => length)),
      `${label}: the result has ${array.length} elements`,
    );
    let start = 0;
    for (const block of blocks) {
      const actual = array.subarray(start, start + block.length);
      if (!haveSameBytes(actual, block)) {
        assertSame(dtype, actual, block, `${label}, from element ${start}`);
        assert.ok(op, `${label}: a NaN has changed its bits`);
      }
      start += block.length;
    }
  }

  #tile(rank) {
    const { dtype, seed } = this.call;
    return this.#once(rank, () => randomArray(dtype, PERIOD, seed + rank, { exact: this.#exact }));
  }

  #reduction(ranks) {
    const { dtype, op } = this.call;
    return this.#once(`over ${ranks}`, () => {
      const inputs = ranks.map((rank) => this.#tile(rank));
      return reduceOracle(dtype, op, inputs, { length: PERIOD, scales: ranks.map((rank) => this.scale(rank)) });
    });
  }

  #once(key, make) {
    const memo = memos.get(this.call);
    const name = `${key}, ${this.#exact}`;
    if (!memo.has(name)) memo.set(name, make());
    return memo.get(name);
  }
}
