// A model of the engine that runs lowered plans on symbols. It follows advance.ts, arrival.ts and transfer.ts, and the
// links and pools below them. A rank is a generator that yields a condition wherever the engine would have to wait.
//
// Each rank does the same things in the same order whatever the schedule, and no condition that has come true turns
// false again. So one run that ends shows that all do, and vector clocks find the races of every schedule in that run.
//
// Between nodes it assumes the worst of the kernel: that it takes a message only when the peer consumes it, and reads
// the sender's arrays until then.
import { Do, Flag, Op } from '../../../dist/plan/layout.js';
import { LOCAL } from '../../../dist/plan/step.js';
import { Ring } from '../../../dist/transports/layout.js';
import { Memory, RUBBISH, symbols, Violation } from './memory.js';

const FLAGS = 'ToPartial OffersOutput OffersSlot Answers Overwritten Lends Measures'.split(' ');
const MODELLED = FLAGS.reduce((bits, name) => bits | Flag[name], 0);

/** In a message, says that the data is in the receiver's output already. */
const DELIVERED = Symbol('delivered');

function cellsOf(code, start, end) {
  const cells = [];
  for (let at = start; at < end; at++) cells.push(code[at] | 0);
  return cells;
}

function stepsOf(code) {
  const steps = [];
  for (let at = Op.Steps; at < code[Op.End]; ) {
    const flags = code[at + Do.Flags];
    if (flags & ~MODELLED) throw new Error(`The model does not know the flags ${flags & ~MODELLED}`);
    const firstTarget = at + Do.Operands + code[at + Do.Sources];
    const end = firstTarget + code[at + Do.Targets];
    const lands = end > firstTarget && code[end - 1] === LOCAL;
    steps.push({
      count: code[at + Do.Count],
      lag: code[at + Do.Lag],
      input: code[at + Do.Input],
      output: code[at + Do.Output],
      answerAt: code[at + Do.AnswerAt],
      reduces: code[at + Do.Reduces],
      partials: code[at + Do.Partials],
      from: cellsOf(code, at + Do.Operands, firstTarget),
      peers: cellsOf(code, firstTarget, lands ? end - 1 : end),
      flags,
      lands,
    });
    at = end;
  }
  return steps;
}

/** What the kernel makes of its sources: the value for peers, and the one for the output. */
function fold(sources, { flags, reduces, partials }) {
  for (const [index, { partial, divisor }] of sources.entries()) {
    if (partial !== (index < partials && reduces > 0)) {
      throw new Violation(
        'form',
        `${partial ? 'an accumulator is read as elements' : 'elements are read as accumulators'}`,
      );
    }
    if (reduces > 0 && divisor > 0) throw new Violation('form', 'a finished result is reduced again');
  }
  if (reduces === 0) return [sources[0] ?? RUBBISH, sources[0] ?? RUBBISH];
  const origin = sources[0]?.origin ?? 0;
  const terms = sources.flatMap((source) => (source.origin === origin ? source.terms : RUBBISH.terms));
  const finished = symbols(terms, origin, false, reduces);
  return [flags & Flag.ToPartial ? symbols(terms, origin, true) : finished, finished];
}

/** The mailboxes from one rank to another on one channel. */
class Link {
  messages = [];
  received = 0;
  /** Each count that the reader has published, with its clock at the time. */
  acks = [];
  /** What the sender knows to be consumed. */
  acked = 0;

  constructor(remote) {
    this.remote = remote;
  }
}

class Rank {
  /** The last time of each rank that this one knows of. */
  clock;
  /** A bit for each rank whose call is known to match this one's. */
  heard = 0n;
  #world;
  #pools;
  #call;

  constructor(world, rank) {
    const { size, channels, collectivePool } = world.geometry;
    this.rank = rank;
    this.clock = Array.from({ length: size }, (_, other) => (other === rank ? 1 : 0));
    this.#world = world;
    const slot = (_, index) => ({ memory: new Memory(`slot ${index} of rank ${rank}`), start: 0, readers: [] });
    this.#pools = Array.from({ length: channels }, () => Array.from({ length: collectivePool.slots }, slot));
  }

  get turn() {
    return this.#call.turn;
  }

  /** What follows comes after everything in another rank's `clock`. */
  #learn(clock) {
    const own = this.clock;
    for (let rank = 0; rank < own.length; rank++) if (clock[rank] > own[rank]) own[rank] = clock[rank];
  }

  /** Runs one call: `code` on the views `input` and `output`. A `scaled` input gains a `*` each time it is scaled. */
  *advance(call) {
    const { code } = call;
    const steps = stepsOf(code);
    this.#call = { ...call, code, rounds: code[Op.Rounds], loans: new Map() };
    this.heard = 1n << BigInt(this.rank);
    for (let round = 0; round < this.#call.rounds; round++) {
      for (const step of steps) {
        const chunk = round - step.lag;
        if (chunk < 0 || (chunk > 0 && chunk * code[Op.Chunk] >= step.count)) continue;
        yield* step.flags & Flag.Measures ? this.#measure(steps, step) : this.#transfer(step, chunk);
      }
    }
    for (const [link, count] of this.#call.loans) yield* this.#acked(link, count);
  }

  *#acked(link, count) {
    if (link.acked >= count) return;
    yield () => link.acks.at(-1)?.count >= count;
    // The earliest that would do, since another schedule may offer no more than that.
    const ack = link.acks.find((candidate) => candidate.count >= count);
    link.acked = ack.count;
    // A socket shows only that the data has been read, not what else its reader has seen.
    if (link.remote) this.clock[ack.rank] = Math.max(this.clock[ack.rank], ack.clock[ack.rank]);
    else this.#learn(ack.clock);
  }

  *#expect(link, remaining) {
    if (link.messages.length === link.received) yield () => link.messages.length > link.received;
    const message = link.messages[link.received];
    if (message.turn !== this.#call.turn || (remaining !== undefined && message.remaining !== remaining)) {
      const got = `${message.remaining} elements of call ${message.turn}`;
      throw new Violation('pairing', `rank ${this.rank} expects ${remaining}, and gets ${got}`);
    }
    this.heard |= message.heard;
    this.#learn(message.clock);
    return message;
  }

  *#measure(steps, pause) {
    for (const step of steps.slice(steps.indexOf(pause) + 1)) {
      if (!(step.from[0] >= 0 && step.lands)) continue;
      step.count = (yield* this.#expect(this.#world.link(0, step.from[0], this.rank))).remaining;
    }
    let total = 0;
    for (const step of steps.filter(({ lands }) => lands)) {
      this.#call.rounds = Math.max(this.#call.rounds, step.lag + Math.ceil(step.count / this.#call.code[Op.Chunk]));
      step.output = total;
      total += step.count;
    }
  }

  /** Where peers could read what a step sends without its being staged. */
  #lendable({ flags, from, reduces, lands }, inputAt, outputAt, remote) {
    const { input, output, scaled, listed } = this.#call;
    if (listed || !(remote || flags & Flag.Lends) || flags & Flag.ToPartial) return undefined;
    const unsafe = flags & Flag.Overwritten && input.memory === output.memory && input.start === output.start;
    if (from.includes(LOCAL) && reduces === 0 && !scaled && !unsafe && (remote || input.shared)) return inputAt;
    return lands && (remote || output.shared) ? outputAt : undefined;
  }

  *#transfer(step, chunk) {
    const { rank } = this;
    const world = this.#world;
    const { code, turn, input, output, scaled, loans } = this.#call;
    const { flags } = step;
    const channel = chunk % code[Op.Channels];
    const done = chunk * code[Op.Chunk];
    const remaining = step.count - done;
    const count = Math.min(remaining, code[Op.Chunk]);
    const inputAt = step.from.includes(LOCAL) ? input.at(step.input + done, count) : undefined;
    const outputAt = step.lands ? output.at(step.output + done, count) : undefined;

    const arrivals = [];
    for (const peer of step.from) {
      const message = peer === LOCAL ? undefined : yield* this.#expect(world.link(channel, peer, rank), remaining);
      if (message && message.count !== count) {
        throw new Violation('pairing', `rank ${rank} takes ${count} elements from a message of ${message.count}`);
      }
      arrivals.push(message);
      // A socket is read straight into the output, before the step has waited for anything else.
      const straight = message && step.reduces === 0 && step.lands && world.link(channel, peer, rank).remote;
      if (straight) outputAt.memory.write(this, outputAt.start, count, RUBBISH);
    }

    const bytes = count * code[flags & Flag.ToPartial ? Op.PartialWidth : Op.Width];
    const inline = bytes <= code[Op.InlineBytes];
    const targets = step.lands ? [outputAt] : [];
    const letters = [];
    let slot;
    for (const peer of step.peers) {
      const link = world.link(channel, rank, peer);
      yield* this.#acked(link, link.messages.length - Ring.Depth + 1);
      const { remote } = link;
      const direct = !remote && world.direct(rank, peer);
      const lent = remote || direct ? this.#lendable(step, inputAt, outputAt, remote) : undefined;
      const wanted =
        flags & Flag.Answers && !inline && !remote ? this.#replyPlace(world.link(channel, peer, rank)) : undefined;
      let at;
      if (wanted) {
        targets.push(wanted);
        at = wanted.readers ? wanted : DELIVERED;
      } else if (!inline) {
        at = lent ?? slot;
        if (!at) {
          at = slot = yield* this.#takeSlot(channel, bytes);
          targets.push(slot);
        }
      }
      const offersOutput = flags & Flag.OffersOutput && output.shared && direct && !this.#call.listed;
      const offer = offersOutput ? output.at(step.answerAt + done, count) : flags & Flag.OffersSlot && slot;
      letters.push({ link, at, offer, onLoan: remote || (at && at === lent) });
    }

    let sent = RUBBISH;
    if (count > 0 && !arrivals.some((message) => message?.at === DELIVERED)) {
      const sources = arrivals.map((message) => (message ? this.#open(message) : this.#readInput(inputAt, count)));
      const [forPeers, finished] = fold(sources, step);
      sent = forPeers;
      const copiesInput = inputAt && step.reduces === 0 && !scaled;
      for (const target of targets) {
        if (copiesInput && target.memory === inputAt.memory && target.start === inputAt.start) continue;
        target.memory.write(this, target.start, count, target === outputAt ? finished : forPeers);
      }
    }

    const clock = this.clock.slice();
    this.clock[rank]++;
    for (const peer of step.from) if (peer !== LOCAL) this.#consume(channel, peer, clock);
    for (const [index, { link, at, offer, onLoan }] of letters.entries()) {
      const ack = world.link(channel, step.peers[index], rank).received;
      link.messages.push({ turn, remaining, count, value: sent, at, offer, ack, clock, heard: this.heard });
      if (at && at === slot) slot.readers.push([link, link.messages.length]);
      if (onLoan) loans.set(link, link.messages.length);
    }
    yield;
  }

  #replyPlace({ messages, received }) {
    if (!messages[received]?.at)
      throw new Violation('pairing', `rank ${this.rank} answers a message with no offer cell`);
    return messages[received].offer;
  }

  *#takeSlot(channel, bytes) {
    if (bytes > this.#world.geometry.collectivePool.slotBytes)
      throw new Violation('bounds', `no slot holds ${bytes} bytes`);
    const pool = this.#pools[channel];
    const slot = pool.shift();
    pool.push(slot);
    for (const [link, count] of slot.readers.splice(0)) yield* this.#acked(link, count);
    return slot;
  }

  #readInput({ memory, start }, count) {
    const value = memory.read(this, start, count);
    return this.#call.scaled ? { ...value, terms: value.terms.map((term) => `${term}*`) } : value;
  }

  #open({ at, count, value }) {
    const found = at ? at.memory.read(this, at.start, count) : value;
    if (found.terms === value.terms && found.origin === value.origin) return found;
    throw new Violation('overwritten', `rank ${this.rank} was sent [${value.terms}], and finds [${found.terms}]`);
  }

  #consume(channel, peer, clock) {
    const link = this.#world.link(channel, peer, this.rank);
    const back = this.#world.link(channel, this.rank, peer);
    const { ack, at } = link.messages[link.received++];
    back.acked = Math.max(back.acked, ack);
    if (link.remote || (at && at !== DELIVERED) || link.received % Ring.LazyAcks === 0)
      link.acks.push({ count: link.received, rank: this.rank, clock });
  }
}

/** The ranks of a communicator. `direct(a, b)` says whether two of one node may reach into each other's shared arrays. */
export class World {
  #links;

  constructor(geometry, nodes, direct) {
    this.geometry = geometry;
    this.nodes = nodes;
    this.direct = direct;
    this.ranks = Array.from({ length: geometry.size }, (_, rank) => new Rank(this, rank));
    const places = this.ranks.map(({ rank }) => nodes.findIndex((ranks) => ranks.includes(rank)));
    const everyPair = () => places.map((from) => places.map((to) => new Link(from !== to)));
    this.#links = Array.from({ length: geometry.channels }, everyPair);
  }

  link(channel, from, to) {
    return this.#links[channel][from][to];
  }

  /** Runs a generator for each rank. Before every move, `schedule()` lists the ranks, those that it favours first. */
  run(program, schedule) {
    const programs = this.ranks.map(program);
    const states = programs.map(() => ({ done: false }));
    const canMove = (rank) => !states[rank].done && (states[rank].value?.() ?? true);
    for (let rank = schedule().find(canMove); rank !== undefined; rank = schedule().find(canMove)) {
      states[rank] = programs[rank].next();
    }
    // Thrown inside the rank that is furthest behind, the error learns which call that is in.
    const [stuck] = this.ranks.filter(({ rank }) => !states[rank].done).sort((a, b) => a.turn - b.turn);
    if (stuck) programs[stuck.rank].throw(new Violation('deadlock', `rank ${stuck.rank} waits for ever`));
    if (this.#links.flat(2).some(({ messages, received }) => received < messages.length)) {
      throw new Violation('pairing', 'a message is never received');
    }
  }
}
