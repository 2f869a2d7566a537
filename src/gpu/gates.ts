// Counts of messages that streams write and wait for, where kernels must not wait.
import { type Board, Pair } from './board.js';
import type { Timeline } from './timeline.js';

/** This rank's end of the messages that go one way between it and a peer. */
class Gate {
  readonly #board: Board;
  readonly #own: number;
  readonly #theirs: number;
  #count = 0;

  constructor(board: Board, own: number, theirs: number) {
    this.#board = board;
    this.#own = own;
    this.#theirs = theirs;
  }

  /** Adds to this end's count, and has the stream wait until the other's is at most `lead` behind. */
  awaitMore(timeline: Timeline, messages: number, lead: number): void {
    this.#count += messages;
    const needed = this.#count - lead;
    const behind = ((Atomics.load(this.#board.words, this.#theirs) - needed) | 0) < 0;
    if (behind) timeline.awaitWord(this.#board.addressOf(this.#theirs), needed);
  }

  announce(timeline: Timeline): void {
    timeline.writeWord(this.#board.addressOf(this.#own), this.#count);
  }

  /** Ends every wait. The peer's stream may yet write a lower count, so this is repeated until all have ended. */
  force(): void {
    Atomics.store(this.#board.words, this.#theirs, this.#count);
  }
}

function gatesOf(board: Board, rank: number, size: number, sent: Pair, consumed: Pair) {
  const peers = [...Array(size).keys()];
  return {
    sent: peers.map((peer) => new Gate(board, board.pair(sent, rank, peer), board.pair(consumed, rank, peer))),
    received: peers.map((peer) => new Gate(board, board.pair(consumed, peer, rank), board.pair(sent, peer, rank))),
  };
}

export class Gates {
  readonly collectives: ReturnType<typeof gatesOf>;
  readonly messages: ReturnType<typeof gatesOf>;

  constructor(board: Board, rank: number, size: number) {
    this.collectives = gatesOf(board, rank, size, Pair.Sent, Pair.Consumed);
    this.messages = gatesOf(board, rank, size, Pair.SentApart, Pair.ConsumedApart);
  }

  force(): void {
    for (const { sent, received } of [this.collectives, this.messages]) {
      for (const gate of [...sent, ...received]) gate.force();
    }
  }
}
