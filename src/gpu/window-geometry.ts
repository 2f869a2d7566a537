// The layout of a rank's window: the same on every rank, and worked out from what all of them have said.
import { roundUp } from '../os/pages.js';
import { Header, Limit, Window } from './kernels/layout.js';

const MAX_CHANNELS = 64;
const MAX_LL_BYTES = 2048;
const SLOTS_BYTES = 64 * 2 ** 20;
const MAX_SLOT_BYTES = 128 * 1024;

export interface Limits {
  readonly size: number;
  /** The fewest multiprocessors that any rank has to itself. */
  readonly share: number;
  /** `minCTAs`, and `maxCTAs` if it was set. */
  readonly minBlocks: number;
  readonly maxBlocks: number;
  readonly gated: boolean;
  readonly bufferBytes: number | undefined;
}

export class WindowGeometry {
  readonly minBlocks: number;
  readonly maxBlocks: number;
  /** For collectives, and after those for sends and receives. */
  readonly channels: number;
  readonly messageChannels: number;
  /** The most data in an LL message. */
  readonly llBytes: number;
  readonly boxes: number;
  readonly boxBytes: number;
  readonly slots: number;
  readonly slotBytes: number;
  readonly bytes: number;

  constructor({ size, share, minBlocks, maxBlocks, gated, bufferBytes }: Limits) {
    this.minBlocks = minBlocks;
    this.maxBlocks = maxBlocks;
    // Kernels that wait for each other must all be running. A multiprocessor holds two blocks, so two collectives fit.
    this.channels = Math.max(1, Math.min(MAX_CHANNELS, maxBlocks, share));
    // So do a send and a receive with every peer, unless they do their waiting outside the kernel.
    this.messageChannels = gated ? this.channels : Math.max(1, Math.floor(this.channels / (2 * size)));
    const channels = this.channels + this.messageChannels;
    const places = channels * size * Limit.Depth;

    this.llBytes = Math.min(MAX_LL_BYTES, Math.floor(Limit.InboxBytes / (size + 1) / 256) * 256);
    this.boxes = this.links(channels);
    this.boxBytes = roundUp(2 * (Header.Size * 4 + this.llBytes), 128);
    this.slots = roundUp(this.boxes + places * this.boxBytes, 1024);
    const wanted = bufferBytes === undefined ? MAX_SLOT_BYTES : bufferBytes / Limit.Depth;
    this.slotBytes = Math.max(1, Math.floor(Math.min(wanted, SLOTS_BYTES / places) / 1024)) * 1024;
    this.bytes = this.slots + places * this.slotBytes;
  }

  /** Where a channel's counts of messages are. */
  links(channel: number): number {
    return Window.Links + channel * Limit.Ranks * Window.LinkBytes;
  }
}
