import { type Logger, Subsystem } from '../log/logger.js';
import { giveState, takeState } from '../memory/records.js';
import { views } from '../memory/window.js';
import type { PoolShape } from './geometry.js';
import { Fab, Header, Link, Pool } from './layout.js';
import type { Neighbour } from './neighbour.js';
import { net } from './net.js';
import type { Region } from './region.js';
import type { Remote } from './remote.js';
import { type Connector, chooseTransport, mayShareMemory, type Offer, shm, type Transport } from './transport.js';

const { i32, f64 } = views;

function poolCells(slots: number, readers: number): number {
  return Pool.Entries + slots * (1 + 2 * readers);
}

function initPool(pool: number, offset: number, { stride, slots }: PoolShape, readers: number): void {
  f64[pool + Pool.Offset] = offset;
  f64[pool + Pool.Stride] = stride;
  f64[pool + Pool.Slots] = slots;
  f64[pool + Pool.EntryCells] = 1 + 2 * readers;
}

/** Where one rank of a communicator finds the others. */
export interface Surroundings {
  readonly region: Region;
  readonly rank: number;
  /** The ranks of each node, in order, and the nodes in the order of their first ranks. */
  readonly nodes: readonly (readonly number[])[];
  /** The threads of the ranks on this node. */
  readonly neighbours: readonly (Neighbour | undefined)[];
  readonly offers: readonly Offer[];
  /** Present if there are other nodes. */
  readonly remote: Remote | undefined;
}

/** One rank's links to every rank of one communicator, itself included. */
export class Fabric {
  readonly record: number;
  readonly region: Region;
  readonly rank: number;
  readonly nodes: Surroundings['nodes'];
  readonly neighbours: Surroundings['neighbours'];
  readonly remote: Remote | undefined;
  readonly transports: readonly Transport[];
  readonly #seats: Map<number, number>;
  readonly #log: Logger;
  readonly #cells: number;
  readonly #connectors = new Map<number, Connector>();

  constructor({ region, rank, nodes, neighbours, offers, remote }: Surroundings, log: Logger) {
    this.region = region;
    this.rank = rank;
    this.nodes = nodes;
    this.neighbours = neighbours;
    this.remote = remote;
    this.#seats = new Map(nodes.find((node) => node.includes(rank))?.map((member, seat) => [member, seat]));
    this.transports = offers.map((offer, peer) => {
      if (!neighbours[peer]) return net;
      // Only the pair of this rank and itself can be left without shared memory.
      return mayShareMemory(offers[rank], offer) ? chooseTransport(offers[rank], offer) : shm;
    });
    this.#log = log;
    const { size, local, channels, collectivePool } = region.geometry;
    this.#cells = this.#messagePool(local);
    this.record = takeState(this.#cells);
    f64[this.record + Fab.Size] = size;
    f64[this.record + Fab.Failure] = region.control + Header.Failure;
    f64[this.record + Fab.Member] = this.member(rank);
    f64[this.record + Fab.Staging] = region.staging;
    for (let channel = 0; channel < channels; channel++) {
      const offset = region.geometry.collectivePoolOffset(this.seatOf(rank), channel);
      initPool(this.record + this.#collectivePool(channel), offset, collectivePool, size);
    }
  }

  /** The number within this node of a rank that is on it. */
  seatOf(rank: number): number {
    return this.#seats.get(rank) as number;
  }

  /** The address of a member's block, or of our copy of it. */
  member(rank: number): number {
    return this.neighbours[rank] ? this.region.member(this.seatOf(rank)) : (this.remote as Remote).member(rank);
  }

  /** The record of the link to rank 0 on a channel; those to the other ranks follow it. */
  links(channel: number): number {
    return this.record + Fab.Links + channel * this.region.geometry.size * Link.Size;
  }

  /** The links to a peer, if they are connected: those of the channels, and then the one for sends and receives. */
  linksTo(peer: number): readonly number[] {
    return this.#connectors.get(peer)?.links ?? [];
  }

  /** Readies the links that a collective or a message needs, and says whether any is a socket. */
  prepare(sources: Iterable<number>, targets: Iterable<number>, collective: boolean): boolean {
    const { channels } = this.region.geometry;
    const peers = [...sources, ...targets];
    for (const peer of peers) this.#connect(peer);
    for (const peer of targets) {
      if (this.neighbours[peer]) continue;
      if (!collective) this.remote?.dial(channels, peer);
      for (let channel = 0; collective && channel < channels; channel++) this.remote?.dial(channel, peer);
    }
    return peers.some((peer) => !this.neighbours[peer]);
  }

  /** The peers that have a socket to this rank for collectives, whether or not it has needed them itself. */
  dialledPeers(): number[] {
    const { remote, neighbours } = this;
    const peers = [...neighbours.keys()].filter(
      (peer) => remote && Atomics.load(i32, remote.socketWord(0, peer) / 4) > 0,
    );
    for (const peer of peers) this.#connect(peer);
    return peers;
  }

  free(): void {
    for (const [peer, connector] of this.#connectors) this.transports[peer].free(connector);
    giveState(this.record, this.#cells);
  }

  #connect(peer: number): void {
    if (this.#connectors.has(peer)) return;
    const { region, rank, record } = this;
    const { channels, messagePool } = region.geometry;
    const links = Array.from({ length: channels + 1 }, (_, channel) => this.links(channel) + peer * Link.Size);
    for (let channel = 0; channel < channels; channel++) {
      f64[links[channel] + Link.Pool] = record + this.#collectivePool(channel);
    }
    // A socket reads a send's own array, so it needs no staging.
    if (this.neighbours[peer]) {
      const pool = record + this.#messagePool(this.seatOf(peer));
      f64[links[channels] + Link.Pool] = pool;
      initPool(pool, region.geometry.messagePoolOffset(this.seatOf(rank), this.seatOf(peer)), messagePool, 1);
    }

    const connector = { fabric: this, peer, links };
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

  #collectivePool(channel: number): number {
    const { size, channels, collectivePool } = this.region.geometry;
    return Fab.Links + (channels + 1) * size * Link.Size + channel * poolCells(collectivePool.slots, size);
  }

  #messagePool(seat: number): number {
    const { channels, messagePool } = this.region.geometry;
    return this.#collectivePool(channels) + seat * poolCells(messagePool.slots, 1);
  }
}
