// What each algorithm asks of the ranks and the network, in closed form, so that choosing costs the same at any scale.
import { depthOf } from './circle.js';
import { MAX_GREETED_RANKS } from './greetings.js';
import { sharesOf } from './lanes.js';
import type { Load, Spread } from './model.js';
import { widthFor } from './pat.js';
import { powerOfTwoIn } from './problem.js';
import { heightOf } from './tree.js';

/** The whole of a collective's data: its elements, its bytes, and its bytes as accumulators. */
export interface Volume {
  readonly count: number;
  readonly bytes: number;
  readonly partialBytes: number;
}

export type LoadOf = (spread: Spread, volume: Volume) => Load;

/** About what one message carries. */
const CHUNK_BYTES = 2 ** 18;

const chunkOf = (bytes: number) => Math.min(bytes, CHUNK_BYTES);
const withinNodes = ({ widest }: Spread, hops: number) => (widest > 1 ? hops : 0);

function sum(a: Load, b: Load): Load {
  return {
    hops: a.hops + b.hops,
    nearHops: a.nearHops + b.nearHops,
    messages: a.messages + b.messages,
    bytes: a.bytes + b.bytes,
    senders: a.senders,
    touched: a.touched + b.touched,
    folders: a.folders,
    filling: (a.filling ?? 0) + (b.filling ?? 0),
  };
}

/** A reduction and then a copy along the same ways. */
export function both(reduce: LoadOf, copy: LoadOf): LoadOf {
  return (spread, volume) => sum(reduce(spread, volume), copy(spread, volume));
}

/** For a phase whose messages are accumulators, as most are beyond two ranks. */
export function partial(load: LoadOf): LoadOf {
  return (spread, volume) => load(spread, spread.size > 2 ? { ...volume, bytes: volume.partialBytes } : volume);
}

/** Every rank sends every other all of its data. */
export const directAll: LoadOf = ({ size, remote }, { bytes }) => {
  return { hops: 1, nearHops: 0, messages: remote, bytes: remote * bytes, senders: size, touched: (size + 1) * bytes };
};

/** Every rank sends every other a block. */
export const directBlocks: LoadOf = (spread, volume) => {
  return { ...directAll(spread, { ...volume, bytes: volume.bytes / spread.size }), touched: volume.bytes };
};

/** One rank exchanges all the data with every other. */
export const directRooted: LoadOf = (spread, volume) => ({ ...directAll(spread, volume), senders: 1 });

export const ring: LoadOf = ({ size, nodes }, { bytes }) => {
  const steps = size - 1;
  const hops = (steps * nodes) / size;
  return {
    hops,
    nearHops: steps - hops,
    messages: steps,
    bytes: (bytes * steps) / size,
    senders: nodes,
    touched: 2 * bytes,
    folders: size,
  };
};

/** All the data passes through every rank. In rank order, any hop may be one between nodes. */
export function line(inRankOrder: boolean): LoadOf {
  return ({ size, nodes }, { bytes }) => {
    const hops = (inRankOrder ? size : nodes) - 1;
    const filling = (size - 2) * chunkOf(bytes);
    return {
      hops,
      nearHops: size - 1 - hops,
      messages: 1,
      bytes,
      senders: hops,
      touched: 2 * bytes,
      folders: size,
      filling,
    };
  };
}

function circle(spread: Spread, bytes: number, lanes: number, passes: number): Load {
  const { nodes, widest } = spread;
  const hops = passes * depthOf(nodes, widthFor(lanes));
  const messages = passes * (nodes - 1);
  const sent = (bytes * (nodes - 1)) / nodes / lanes;
  const nearHops = withinNodes(spread, passes * nodes);
  return { hops, nearHops, messages, bytes: sent, senders: nodes * lanes, touched: (2 * widest * bytes) / lanes };
}

export const pat: LoadOf = (spread, { bytes }) => circle({ ...spread, nodes: spread.size, widest: 1 }, bytes, 1, 1);

export const circleOfBlocks: LoadOf = (spread, { bytes }) =>
  circle(spread, bytes, spread.narrowest, Math.ceil(spread.widest / spread.narrowest));

export const circleOfShares: LoadOf = (spread, { count, bytes }) =>
  circle(spread, bytes, sharesOf(count, spread.narrowest), 1);

export const doubling: LoadOf = (spread, { count, bytes, partialBytes }) => {
  const { size, nodes, widest, narrowest } = spread;
  const lanes = sharesOf(count, narrowest);
  const core = powerOfTwoIn(nodes);
  const swaps = Math.log2(core);
  const hops = swaps + (core < nodes ? 2 : 0);
  const share = (size > 2 ? partialBytes : bytes) / lanes;
  return {
    hops,
    nearHops: withinNodes(spread, 2),
    messages: hops,
    bytes: hops * share,
    senders: (lanes * (core * swaps + 2 * (nodes - core))) / hops,
    touched: (2 * widest - 1 + 2 * swaps) * share,
  };
};

/** One way through so many trees, which share the data. */
export function trees(most: number): LoadOf {
  return (spread, { count, bytes }) => {
    const { nodes, widest, narrowest } = spread;
    const lanes = sharesOf(count, narrowest);
    const halves = sharesOf(count, most);
    const part = bytes / lanes / halves;
    const hops = heightOf(nodes);
    // A node has two children, in one tree or in both together.
    const messages = Math.min(2, nodes - 1);
    const sent = messages * part;
    return {
      hops,
      nearHops: withinNodes(spread, halves),
      messages,
      bytes: sent,
      senders: (lanes * halves * (nodes - 1)) / messages,
      touched: sent + ((2 * widest - 1) * bytes) / lanes,
      filling: (hops - 1) * chunkOf(part),
    };
  };
}

const NOTHING: Volume = { count: 0, bytes: 0, partialBytes: 0 };

/** The same messages with no data in them. */
export function empty(load: LoadOf): LoadOf {
  return (spread) => load(spread, NOTHING);
}

/** Direct greetings travel beside the data. Those that are passed on go before it. */
export function greeted(load: LoadOf): LoadOf {
  return (spread, volume) => {
    const data = load(spread, volume);
    if (spread.size > MAX_GREETED_RANKS) return sum(data, doubling(spread, NOTHING));
    return { ...data, messages: data.messages + Math.max(0, spread.remote - 1) };
  };
}
