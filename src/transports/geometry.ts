import { PAGE, roundUp } from '../os/pages.js';
import { Ring } from './layout.js';

const MiB = 2 ** 20;

/**
 * The most staging that a rank has for one communicator, and that all its ranks have together. With its
 * mailboxes, a rank stays under 32 MiB.
 */
const RANK_STAGING_BYTES = 28 * MiB;
const TOTAL_STAGING_BYTES = 1024 * MiB;

const SLOTS_IN_BUFFER = 8;
/**
 * Slots start at different offsets within a page, so that their first lines do not compete for one cache set.
 * Data may start up to a line into its slot.
 */
const SLOT_SKEW = 1152;

/** Beyond its first two lines a mailbox has room for data, as much as lets all of them fit in about this. */
const MAILBOXES_BYTES = 2 * MiB;
const MAX_BODY_BYTES = 4096;
/** A rank may have a ring for each of thousands of sockets. */
const MAX_REMOTE_BODY_BYTES = 1024;

export const HEADER_BYTES = 256;
export const MEMBER_BYTES = 8192;
export const TIMINGS_BYTES = 512 * 1024;

/** The slots of one pool. */
export interface PoolShape {
  readonly slots: number;
  readonly slotBytes: number;
  readonly stride: number;
}

/** Longer chunks mean fewer flags and system calls, but a chunk for each peer must stay in the cache. */
function defaultBufferBytes(size: number, widest: number): number {
  return size <= 2 || widest < size ? 2 * MiB : MiB / 2;
}

function shapePool(slots: number, wantedBytes: number, budget: number): PoolShape {
  const room = Math.max(256, Math.floor(budget / slots / 128) * 128);
  const slotBytes = Math.min(roundUp(wantedBytes, 128), room - 128);
  return { slots, slotBytes, stride: Math.min(slotBytes + SLOT_SKEW, room) };
}

/** How a communicator's ranks are spread: how many there are on this node, and on the node that has most. */
export interface Spread {
  readonly local: number;
  readonly widest: number;
}

/** The pools have room for each rank to send to this many others at once, or to all of its node if those are more. */
export const MAX_DIRECT_RANKS = 16;

/**
 * The layout of the memory that a communicator's ranks on one node share: a header, a block for each member, a mailbox
 * ring for each channel and ordered pair, the profiler's timings if it is on, then each rank's staging. Ranks are
 * numbered within the node here. The sizes of slots and mailboxes are the same on every node.
 * Sends and receives have a channel of their own, the last, with a pool for each peer, so that an unmatched
 * message holds up nothing else.
 */
export class Geometry {
  /** The ranks of the communicator, and those of this node. */
  readonly size: number;
  readonly local: number;
  readonly channels: number;
  readonly collectivePool: PoolShape;
  readonly messagePool: PoolShape;
  readonly mailboxBytes: number;
  /** After each member's block, for its votes on who is left. */
  readonly ballotBytes: number;
  readonly controlBytes: number;
  readonly stagingBytes: number;
  readonly #rankBytes: number;

  constructor(size: number, channels: number, bufferBytes?: number, profiled = false, spread?: Spread) {
    const { local, widest } = spread ?? { local: size, widest: size };
    this.size = size;
    this.local = local;
    this.channels = channels;
    const half = Math.min(RANK_STAGING_BYTES, TOTAL_STAGING_BYTES / widest) / 2;
    const wanted = (bufferBytes ?? defaultBufferBytes(size, widest)) / SLOTS_IN_BUFFER;
    const direct = Math.min(size, Math.max(widest, MAX_DIRECT_RANKS));
    this.collectivePool = shapePool(Math.max(SLOTS_IN_BUFFER, 4 * direct), wanted, half / channels);
    this.messagePool = shapePool(SLOTS_IN_BUFFER, wanted, half / widest);
    this.#rankBytes = channels * bytesOf(this.collectivePool) + local * bytesOf(this.messagePool);
    const room = Math.min(
      MAILBOXES_BYTES / ((channels + 1) * widest * widest * Ring.Depth),
      this.collectivePool.slotBytes / 16,
      widest < size ? MAX_REMOTE_BODY_BYTES : MAX_BODY_BYTES,
    );
    this.mailboxBytes = 128 + Math.floor(room / 128) * 128;
    this.ballotBytes = roundUp(512 + 72 * size, 128);
    this.controlBytes = roundUp(this.timings(profiled ? local : 0), PAGE);
    this.stagingBytes = roundUp(this.collectivePoolOffset(local, 0), PAGE);
  }

  member(rank: number): number {
    return HEADER_BYTES + rank * (MEMBER_BYTES + this.ballotBytes);
  }

  ring(channel: number, from: number, to: number): number {
    return (
      this.member(this.local) +
      ((channel * this.local + from) * this.local + to) * (Ring.HeadBytes + Ring.Depth * this.mailboxBytes)
    );
  }

  timings(rank: number): number {
    return this.ring(this.channels + 1, 0, 0) + rank * TIMINGS_BYTES;
  }

  /** Staging offsets are never 0, which means "nowhere" in a mailbox. */
  collectivePoolOffset(rank: number, channel: number): number {
    return 128 + rank * this.#rankBytes + channel * bytesOf(this.collectivePool);
  }

  messagePoolOffset(rank: number, peer: number): number {
    return this.collectivePoolOffset(rank, this.channels) + peer * bytesOf(this.messagePool);
  }
}

function bytesOf({ slots, stride }: PoolShape): number {
  return slots * stride;
}
