// One rank's direct way to its peers' devices: its window, theirs, and the board.
import type { Context } from '../communicator/context.js';
import { obtain } from '../os/gpu-driver.js';
import { Board } from './board.js';
import { Gates } from './gates.js';
import { type Gpu, openGpu } from './gpu.js';
import { whenQuiet } from './polling.js';
import { WindowGeometry } from './window-geometry.js';

/** What a rank tells the others about its device. */
export interface Card {
  readonly index: number;
  readonly uuid: string;
  readonly multiprocessors: number;
  readonly process: string;
  readonly thread: number;
  readonly p2p: boolean;
  readonly minBlocks: number;
  readonly maxBlocks: number;
  /** Its settings say how kernels are to work. */
  readonly particular: boolean;
  readonly region: number;
}

/** How peers find a window: in its own process, and in others. */
export interface Offer {
  readonly address: number;
  readonly handle: number[];
}

/** Gated kernels make the device change process three or four times, which takes longer than staging this much. */
const MAX_STAGED_BYTES = 2 ** 20;

const UNCACHED = 0x3;
const ENABLE_PEER_ACCESS = 0x1;
const ON_A_DEVICE = 1;
const READ_WRITE = 0x3;

export class Links {
  readonly gpu: Gpu;
  readonly rank: number;
  readonly geometry: WindowGeometry;
  readonly board: Board;
  readonly gates: Gates;
  /** Each rank's, as this one's device addresses it. */
  readonly windows: number[] = [];
  readonly offer: Offer;
  /** The ranks are on several devices. */
  readonly apart: boolean;
  /** They are all in one process, and so can reach each other's arrays. */
  readonly lends: boolean;
  /** Some are in different processes on one device. */
  readonly gated: boolean;
  /** Collectives of up to this size are staged all the same. */
  readonly stagedBytes: number;
  readonly #cards: readonly Card[];
  readonly #imports: number[] = [];

  constructor(context: Context, gpu: Gpu, cards: readonly Card[]) {
    const { rank, size, settings } = context;
    const sharers = ({ uuid }: Card) => cards.filter((card) => card.uuid === uuid);
    this.gpu = gpu;
    this.rank = rank;
    this.#cards = cards;
    this.apart = sharers(cards[0]).length < size;
    this.lends = cards.every(({ process }) => process === cards[0].process);
    this.gated = cards.some((card) => sharers(card).some(({ process }) => process !== card.process));
    this.stagedBytes = this.gated && !cards.some(({ particular }) => particular) ? MAX_STAGED_BYTES : -1;
    this.geometry = new WindowGeometry({
      size,
      share: Math.min(...cards.map((card) => Math.floor(card.multiprocessors / sharers(card).length))),
      minBlocks: Math.max(...cards.map(({ minBlocks }) => minBlocks)),
      maxBlocks: Math.min(...cards.map(({ maxBlocks }) => maxBlocks)),
      gated: this.gated,
      bufferBytes: settings.bufferBytes,
    });

    const { bytes, slots } = this.geometry;
    const address = gpu.use((driver) =>
      this.#pooled ? gpu.allocate(bytes) : obtain(driver.allocateShared, bytes, UNCACHED),
    );
    this.windows[rank] = address;
    try {
      gpu.clear(address, slots);
      this.board = new Board(context, gpu, cards[0].region);
    } catch (error) {
      this.#free(rank);
      throw error;
    }
    this.gates = new Gates(this.board, rank, size);
    this.offer = { address, handle: [] };
  }

  /** Readies the offer for other processes. This and {@link connect} throw if the driver does not grant access. */
  export(): void {
    const handle = new Uint8Array(64);
    if (!this.lends) this.gpu.use((driver) => driver.exportMemory(handle, this.offer.address));
    this.offer.handle.push(...handle);
  }

  connect(offers: readonly Offer[]): void {
    const own = this.#cards[this.rank];
    const neighbours = this.#neighbours;
    for (const peer of neighbours) this.windows[peer] = offers[peer].address;
    for (const [peer, card] of this.#cards.entries()) {
      if (!neighbours.includes(peer)) {
        const handle = { bytes: offers[peer].handle };
        this.windows[peer] = this.gpu.use((driver) => obtain(driver.importMemory, handle, ENABLE_PEER_ACCESS));
        this.#imports.push(this.windows[peer]);
      } else if (card.uuid !== own.uuid) this.#reach(card);
    }
  }

  /** For a rank whose kernels have ended. Its peers' may still write to its window, so a process frees all at once. */
  close(): void {
    const neighbours = this.#neighbours;
    for (const address of this.#imports) whenQuiet(() => this.gpu.tidy((driver) => driver.closeImport(address)));
    if (this.board.leave(neighbours)) for (const rank of neighbours) this.#free(rank);
  }

  /** The pool's memory is freed without waiting for the device, but no other process can map it. */
  get #pooled(): boolean {
    return this.lends && !this.apart;
  }

  /** The ranks of this process. */
  get #neighbours(): number[] {
    return [...this.#cards.keys()].filter((rank) => this.#cards[rank].process === this.#cards[this.rank].process);
  }

  #free(rank: number): void {
    const address = this.windows[rank];
    if (address === undefined) return;
    if (this.#pooled) this.gpu.free(address);
    else whenQuiet(() => this.gpu.tidy((driver) => driver.freeShared(address)));
  }

  /** Lets this device's kernels into another device of the process, and into the pool that its arrays come from. */
  #reach({ index }: Card): void {
    const { gpu } = this;
    const { context } = openGpu(index, 'device');
    gpu.use((driver) => {
      driver.enablePeer(driver.vendor.peersAreContexts ? context : index, 0);
      driver.sharePool(obtain(driver.defaultPool, index), Int32Array.of(ON_A_DEVICE, gpu.index, READ_WRITE), 1);
    });
  }
}
