/** In a step's `from`, this rank's input; in its `to`, this rank's output. Other operands are ranks. */
export const LOCAL = -1;
/** In a step's `from`: whichever rank sends first. */
export const ANY = -2;

/**
 * Read these sources, reduce them in this order, write these targets. Counts and offsets are in elements. Messages
 * between two ranks pair up in the order of their steps. A rank keeps something for a later step by sending it to itself.
 */
export interface Step {
  readonly count: number;
  readonly from: readonly number[];
  /** Peers come before `LOCAL`. With no sources and no reduction, they get an empty message. */
  readonly to: readonly number[];
  /** Where `LOCAL` reads. */
  readonly input?: number;
  /** Where `LOCAL` writes. */
  readonly output?: number;
  /** How many ranks' inputs the result holds once it is finished. Without it the step copies its one source. */
  readonly reduces?: number;
  /** How many of the first sources are accumulators that earlier steps left unfinished. */
  readonly fromPartial?: number;
  /** Peers get the accumulator, not the finished result. */
  readonly toPartial?: boolean;
  /** A peer passes this data on as accumulators, so it is cut into chunks of which those fit in a message. */
  readonly becomesPartial?: boolean;
  /** Long messages are cut into chunks. A later stage runs some chunks behind an earlier one, so nobody waits. */
  readonly stage?: number;
  /** The peer answers this message, and the answer lands at this output offset: it may write it there itself. */
  readonly answerAt?: number;
  /** The messages sent answer those received. */
  readonly answers?: boolean;
  /** A later step overwrites this input when the call is in place, without waiting for the peers to read it. */
  readonly overwritten?: boolean;
}
