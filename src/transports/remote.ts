import type { ErrorCode } from '../errors/collective-error.js';

/** Why a communicator failed, as every rank reports it. */
export interface SharedVerdict {
  readonly code: ErrorCode;
  readonly message: string;
  readonly ranks: readonly number[];
}

/** A rank's word in one round of agreeing on who is left. */
export interface Vote {
  readonly round: number;
  readonly out: readonly number[];
  /** The region that it proposes for the rest, and once that is decided, each survivor's. */
  readonly region: number;
  readonly regions?: readonly number[];
}

/** Why a socket cannot reach a peer. `unsure` if the peer may simply have left, and `own` if this rank is at fault. */
export interface Obstacle {
  readonly reason: string;
  readonly kind: 'unsure' | 'peer' | 'own';
}

/** What stands in for shared memory between one rank and the ranks of its communicator on other nodes. */
export interface Remote {
  /** The address of a copy of a remote member's block. It is only as recent as that member's last notice. */
  member(rank: number): number;
  /** The address of a link's socket word. */
  socketWord(channel: number, peer: number): number;
  /** Starts connecting a link. Only the rank that sends needs to. */
  dial(channel: number, peer: number): void;
  /** The peers that sockets cannot reach, and why. */
  readonly unreachable: ReadonlyMap<number, Obstacle>;
  /** Takes in the notices that have come, without the event loop. */
  catchUp(): void;
  /** Has every rank keep this one told of its calls, until this one has finished a turn. */
  survey(turn: number): void;
  hasAnswered(rank: number, turn: number): boolean;
  announce(verdict: SharedVerdict): void;
  onVerdict: (verdict: SharedVerdict) => void;
  vote(votes: readonly Vote[]): void;
  votesOf(rank: number): readonly Vote[] | undefined;
  /** Sends this rank's last calls, and resolves once those of the ranks that left before it have come. */
  sayGoodbye(): Promise<void>;
  /** Closes the sockets, after up to `patience` ms for what was sent to be delivered. */
  leave(patience: number): void;
}
