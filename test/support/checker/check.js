// Runs consecutive collectives on the model, and holds what they leave against what each collective means.
import { blocksOf, upTo } from '../../../dist/algorithms/problem.js';
import { inlineBytes } from '../../../dist/algorithms/protocols.js';
import { OPERATORS, TYPE_NAMED } from '../../../dist/kernels/table.js';
import { isReduction, Kind, signatureOf } from '../../../dist/plan/fingerprint.js';
import { lower } from '../../../dist/plan/lower.js';
import { World } from './engine.js';
import { Memory, RUBBISH, symbols, View, Violation } from './memory.js';

const sum = (counts) => counts.reduce((total, count) => total + count, 0);

/** Value collectives, and the exchange in a split, are these on bytes. */
const CARRIERS = {
  [Kind.BroadcastValue]: Kind.Broadcast,
  [Kind.AllGatherValue]: Kind.AllGather,
  [Kind.GatherValue]: Kind.Gather,
  [Kind.Split]: Kind.AllGather,
};

/**
 * What a collective means to one rank: the length of its `input`, if it has one; the `blocks` of its output, if it has
 * one, each made of so many elements of some ranks' inputs from an origin; and where each array starts when in place.
 */
function meaningOf({ kind, root, count, lengths }, rank, size) {
  const all = upTo(size);
  const own = lengths[0];
  const offset = sum(own.slice(0, rank));
  const atRoot = (value) => (rank === root ? value : undefined);
  const whole = (ranks) => [{ ranks, count, origin: 0 }];
  const gathered = all.map((peer) => ({ ranks: [peer], count: own[peer], origin: 0 }));
  const ownBlock = (ranks) => [{ ranks, count: own[rank], origin: offset }];
  const exchanged = (peer) => ({
    ranks: [peer],
    count: lengths[peer][rank],
    origin: sum(lengths[peer].slice(0, rank)),
  });
  return {
    AllReduce: () => ({ count, input: count, blocks: whole(all), starts: [0, 0] }),
    Reduce: () => ({ count, input: count, blocks: atRoot(whole(all)), starts: [0, 0] }),
    Scan: () => ({ count, input: count, blocks: whole(upTo(rank + 1)), starts: [0, 0] }),
    ExclusiveScan: () => ({ count, input: count, blocks: whole(upTo(rank)), starts: [0, 0] }),
    Broadcast: () => ({ count, input: atRoot(count), blocks: whole([root]), starts: [0, 0] }),
    ReduceScatter: () => ({ count: own[rank], input: sum(own), blocks: ownBlock(all), starts: [0, offset] }),
    Scatter: () => ({ count: own[rank], input: atRoot(sum(own)), blocks: ownBlock([root]), starts: [0, offset] }),
    AllGather: () => ({ count: own[rank], input: own[rank], blocks: gathered, starts: [offset, 0] }),
    Gather: () => ({ count: own[rank], input: own[rank], blocks: atRoot(gathered), starts: [offset, 0] }),
    AllToAll: () => ({ count: lengths[rank][rank], input: sum(lengths[rank]), blocks: all.map(exchanged) }),
    Barrier: () => ({ count: 0, blocks: [{ ranks: all, count: 0 }] }),
    Refused: () => ({ count: 0 }),
  }[Kind[CARRIERS[kind] ?? kind]]();
}

/** Whether a rank's plan is one that learns its lengths on arrival. */
function isMeasured({ kind, root, auto }, rank) {
  const rootOnly = kind === Kind.Gather || kind === Kind.GatherValue;
  if (rootOnly && rank !== root) return false;
  if (kind === Kind.BroadcastValue) return rank !== root;
  if (kind === Kind.Split) return false;
  return kind in CARRIERS || (auto && [Kind.AllGather, Kind.Gather, Kind.AllToAll].includes(kind));
}

/** A rank's lowered plan. One that measures is told no length but its own. */
function planOf(call, rank, { count, blocks }, { geometry, nodes }) {
  const { size, channels, collectivePool, mailboxBytes } = geometry;
  const { kind, root, lengths, protocols } = call;
  const measured = isMeasured(call, rank);
  const known = measured && kind === Kind.BroadcastValue ? 0 : count;
  const inputs = blocksOf(lengths[kind === Kind.AllToAll ? rank : 0]);
  const outputs = blocksOf(upTo(size).map((peer) => (measured ? known : (blocks?.[peer]?.count ?? known))));
  const inline = inlineBytes(protocols, mailboxBytes);
  return lower(call.algorithm({ rank, size, nodes, root, count: known, inputs, outputs }), {
    signature: signatureOf(kind, TYPE_NAMED[call.dtype], OPERATORS.indexOf(call.op), root),
    size,
    channels,
    messageBytes: protocols.includes('Simple') ? collectivePool.slotBytes : inline,
    inlineBytes: inline,
    measured,
    crowded: false,
  });
}

/** A rank's arrays. As in the engine, the input stands in for an output that there is not. */
function viewsOf(call, rank, { input: inputLength = 0, blocks, starts }) {
  const { inPlace, sharedInput, sharedOutput } = call.buffers[rank];
  const together = inPlace && starts !== undefined && blocks !== undefined && !isMeasured(call, rank);
  const [inputStart, outputStart] = together ? starts : [0, 0];
  const input = new View(new Memory(`the input of rank ${rank}`), inputStart, inputLength, sharedInput);
  if (!blocks) return { input, output: new View(input.memory, 0, inputLength, false), together };
  const memory = together ? input.memory : new Memory(`the output of rank ${rank}`);
  const length = sum(blocks.map(({ count }) => count));
  return { input, output: new View(memory, outputStart, length, together ? sharedInput : sharedOutput), together };
}

/** Checks a rank's output, and returns the order of terms from each element at which that changes. */
function checkOutput(call, actor, blocks, output) {
  const orders = [];
  let at = output.start;
  for (const { ranks, count, origin } of blocks) {
    const terms = ranks.map((rank) => (call.buffers[rank].scaled ? `${rank}*` : `${rank}`));
    const wanted = terms.join();
    for (const { start, value } of output.memory.runs(actor, at, count)) {
      const order = value.terms.join();
      const fail = (property) => {
        const found = `[${order}] of element ${value.origin}, over ${value.divisor}`;
        throw new Violation(property, `at ${start - output.start}, rank ${actor.rank} has ${found}`);
      };
      if (ranks.length > 0 && value.origin !== origin + start - at) fail('contents');
      if (order !== wanted && value.terms.toSorted().join() !== terms.toSorted().join()) fail('contents');
      if (order !== wanted && call.inRankOrder) fail('rank order');
      // An exclusive scan has no average.
      if (isReduction(call.kind) && call.kind !== Kind.ExclusiveScan && value.divisor !== ranks.length) fail('divisor');
      if (order !== orders.at(-1)?.[1]) orders.push([start - output.start, order]);
    }
    at += count;
  }
  return orders.join(' ');
}

function* perform(actor, call, turn, world, orders) {
  const { geometry } = world;
  const { rank } = actor;
  const meaning = meaningOf(call, rank, geometry.size);
  const { blocks = [] } = meaning;
  const { input, output, together } = viewsOf(call, rank, meaning);
  const given = symbols([`${rank}`], 0);
  input.memory.write(actor, input.start, input.length, given);
  const { scaled, listed } = call.buffers[rank];
  yield* actor.advance({ code: planOf(call, rank, meaning, world), turn, input, output, scaled, listed });

  if (!together && input.length > 0 && input.memory.read(actor, 0, input.length).terms !== given.terms) {
    throw new Violation('input', `rank ${rank} has written its input`);
  }
  const order = checkOutput(call, actor, blocks, output);
  if (call.kind === Kind.AllReduce && orders.add(order).size > 1)
    throw new Violation('same order', [...orders].join(' but '));
  const fromPeers = blocks.some(({ ranks }) => ranks.some((source) => source !== rank));
  if (fromPeers && actor.heard !== 2n ** BigInt(geometry.size) - 1n) {
    throw new Violation('heard', `rank ${rank} has heard only from the ranks in 0b${actor.heard.toString(2)}`);
  }
  // The arrays are the caller's again, to do anything with.
  for (const { memory, start, length } of [input, output]) memory.write(actor, start, length, RUBBISH);
}

/**
 * Throws a `Violation` unless these calls, made one after another, are right.
 *
 * A call has a `kind`, `algorithm`, `dtype`, `op`, `protocols` and `root`; a `count` where the data is not divided;
 * `lengths[i][j]` for what rank `i` sends `j`, whose first row serves where each rank has one block; `auto`;
 * `inRankOrder`; and for each rank, `buffers`: `{ inPlace, sharedInput, sharedOutput, scaled, listed }`.
 */
export function check({ geometry, nodes = [upTo(geometry.size)], direct, schedule, calls }) {
  const orders = calls.map(() => new Set());
  const world = new World(geometry, nodes, direct);
  world.run(function* (actor) {
    for (const [turn, call] of calls.entries()) {
      try {
        yield* perform(actor, call, turn, world, orders[turn]);
      } catch (error) {
        error.message += `\nin call ${turn} on ${JSON.stringify(nodes)}: ${JSON.stringify(call)}`;
        throw error;
      }
    }
  }, schedule);
}
