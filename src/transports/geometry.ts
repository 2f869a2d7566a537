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

export const HEADER_BYTES = 256;
export const MEMBER_BYTES = 8192;
export const TIMINGS_BYTES = 512 * 1024;

/** The slots of one pool. */
export interface PoolShape {
  readonly slots: number;
  readonly slotBytes: number;
  readonly stride: number;
}

/** Longer chunks mean fewer flags, but a chunk for each peer must stay in the cache. */
function defaultBufferBytes(size: number): number {
  return size <= 2 ? 2 * MiB : MiB / 2;
}

function shapePool(slots: number, wantedBytes: number, budget: number): PoolShape {
  const room = Math.max(256, Math.floor(budget / slots / 128) * 128);
  const slotBytes = Math.min(roundUp(wantedBytes, 128), room - 128);
  return { slots, slotBytes, stride: Math.min(slotBytes + SLOT_SKEW, room) };
}

/**
 * The layout of the memory that a communicator's ranks share: a header, a block for each member, a mailbox ring for
 * each channel and ordered pair, the profiler's timings if it is on, then each rank's staging.
 * Sends and receives have a channel of their own, the last, with a pool for each peer, so that an unmatched
 * message holds up nothing else.
 */
export class Geometry {
  readonly size: number;
  readonly channels: number;
  readonly collectivePool: PoolShape;
  readonly messagePool: PoolShape;
  readonly mailboxBytes: number;
  readonly controlBytes: number;
  readonly stagingBytes: number;
  readonly #rankBytes: number;

  constructor(size: number, channels: number, bufferBytes = defaultBufferBytes(size), profiled = false) {
    this.size = size;
    this.channels = channels;
    const half = Math.min(RANK_STAGING_BYTES, TOTAL_STAGING_BYTES / size) / 2;
    const wanted = bufferBytes / SLOTS_IN_BUFFER;
    this.collectivePool = shapePool(Math.max(SLOTS_IN_BUFFER, 4 * size), wanted, half / channels);
    this.messagePool = shapePool(SLOTS_IN_BUFFER, wanted, half / size);
    this.#rankBytes = channels * bytesOf(this.collectivePool) + size * bytesOf(this.messagePool);
    const room = Math.min(
      MAILBOXES_BYTES / ((channels + 1) * size * size * Ring.Depth),
      this.collectivePool.slotBytes / 16,
    );
    this.mailboxBytes = 128 + Math.floor(Math.min(room, MAX_BODY_BYTES) / 128) * 128;
    this.controlBytes = roundUp(this.timings(profiled ? size : 0), PAGE);
    this.stagingBytes = roundUp(this.collectivePoolOffset(size, 0), PAGE);
  }

  member(rank: number): number {
    return HEADER_BYTES + rank * MEMBER_BYTES;
  }

  ring(channel: number, from: number, to: number): number {
    return (
      this.member(this.size) +
      ((channel * this.size + from) * this.size + to) * (Ring.HeadBytes + Ring.Depth * this.mailboxBytes)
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
