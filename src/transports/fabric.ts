import { CollectiveError } from '../errors/collective-error.js';
import { type Logger, Subsystem } from '../log/logger.js';
import { giveState, takeState } from '../memory/records.js';
import { views } from '../memory/window.js';
import { Fab, Header, Link, Pool } from './layout.js';
import type { Neighbour } from './neighbour.js';
import type { Region } from './region.js';
import { type Connector, chooseTransport, type Offer, shm, type Transport } from './transport.js';

const { f64 } = views;

function poolCells(slots: number, readers: number): number {
  return Pool.Entries + slots * (1 + 2 * readers);
}

function initPool(pool: number, offset: number, stride: number, slots: number, readers: number): void {
  f64[pool + Pool.Offset] = offset;
  f64[pool + Pool.Stride] = stride;
  f64[pool + Pool.Slots] = slots;
  f64[pool + Pool.EntryCells] = 1 + 2 * readers;
}

/** Chooses the transport to each rank. Every rank checks every pair, so that all of them fail alike. */
export function chooseTransports(rank: number, offers: readonly Offer[]): Transport[] {
  for (const [a, mine] of offers.entries()) {
    const b = offers.findIndex((theirs, other) => other !== a && !chooseTransport(mine, theirs));
    if (b < 0) continue;
    const message = `No transport joins ranks ${a} and ${b}: unset NCCL_P2P_DISABLE or NCCL_SHM_DISABLE on both`;
    throw new CollectiveError('SystemError', message, { ranks: [a, b] });
  }
  // Only the pair of this rank and itself can be left without one.
  return offers.map((offer) => chooseTransport(offers[rank], offer) ?? shm);
}

/** One rank's links to every rank of one communicator, itself included. */
export class Fabric {
  readonly record: number;
  readonly region: Region;
  readonly rank: number;
  /** The ranks of each node, in order, and the nodes in the order of their first ranks. */
  readonly nodes: readonly (readonly number[])[];
  readonly neighbours: readonly Neighbour[];
  readonly transports: readonly Transport[];
  readonly #log: Logger;
  readonly #cells: number;
  readonly #connectors = new Map<number, Connector>();

  constructor(
    region: Region,
    rank: number,
    nodes: number[][],
    neighbours: readonly Neighbour[],
    transports: Transport[],
    log: Logger,
  ) {
    this.region = region;
    this.rank = rank;
    this.nodes = nodes;
    this.neighbours = neighbours;
    this.transports = transports;
    this.#log = log;
    const { size } = region.geometry;
    this.#cells = this.#messagePool(size);
    this.record = takeState(this.#cells);
    f64[this.record + Fab.Size] = size;
    f64[this.record + Fab.Failure] = region.control + Header.Failure;
    f64[this.record + Fab.Member] = region.member(rank);
    f64[this.record + Fab.Staging] = region.staging;
    for (let channel = 0; channel < region.geometry.channels; channel++) {
      const { stride, slots } = region.geometry.collectivePool;
      const offset = region.geometry.collectivePoolOffset(rank, channel);
      initPool(this.record + this.#collectivePool(channel), offset, stride, slots, size);
    }
  }

  /** The record of the link to rank 0 on a channel; those to the other ranks follow it. */
  links(channel: number): number {
    return this.record + Fab.Links + channel * this.region.geometry.size * Link.Size;
  }

  /** Readies the links that a collective or a message needs, and says whether any is a socket. */
  prepare(sources: Iterable<number>, targets: Iterable<number>, _collective: boolean): boolean {
    for (const peer of [...sources, ...targets]) this.#connect(peer);
    return false;
  }

  #connect(peer: number): void {
    if (this.#connectors.has(peer)) return;
    const { region, rank, record } = this;
    const { channels, messagePool } = region.geometry;
    const links = Array.from({ length: channels + 1 }, (_, channel) => this.links(channel) + peer * Link.Size);
    for (const [channel, link] of links.entries()) {
      f64[link + Link.Pool] = record + (channel < channels ? this.#collectivePool(channel) : this.#messagePool(peer));
    }
    const offset = region.geometry.messagePoolOffset(rank, peer);
    initPool(record + this.#messagePool(peer), offset, messagePool.stride, messagePool.slots, 1);

    const connector = { region, rank, peer, neighbour: this.neighbours[peer], links };
    const transport = this.transports[peer];
    transport.setup(connector);
    this.#connectors.set(peer, connector);
    transport.connect(connector);

    const subsystems = Subsystem.INIT | transport.subsystem;
    for (let channel = 0; channel < channels && this.#log.enabled(subsystems); channel++) {
      const name = String(channel).padStart(2, '0');
      this.#log.info(subsystems, `Channel ${name}/0 : ${rank}[0] -> ${peer}[0] via ${transport.label}`);
    }
  }

  free(): void {
    for (const [peer, connector] of this.#connectors) this.transports[peer].free(connector);
    giveState(this.record, this.#cells);
  }

  #collectivePool(channel: number): number {
    const { size, channels, collectivePool } = this.region.geometry;
    return Fab.Links + (channels + 1) * size * Link.Size + channel * poolCells(collectivePool.slots, size);
  }

  #messagePool(peer: number): number {
    const { channels, messagePool } = this.region.geometry;
    return this.#collectivePool(channels) + peer * poolCells(messagePool.slots, 1);
  }
}
