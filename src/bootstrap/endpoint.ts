import { attach } from '../engine/driver.js';
import { CollectiveError } from '../errors/collective-error.js';
import type { Network } from '../network/network.js';
import { close } from '../os/libc.js';
import type { Trace } from '../trace/trace.js';
import type { Neighbour } from '../transports/neighbour.js';
import { type Commons, MAX_REGIONS } from '../transports/region.js';
import { crowdingOf, type Place, rationingOf } from './place.js';

/** A node's file, closed by the last of the endpoints in this thread that use it. */
interface SharedCommons extends Commons {
  users: number;
}

/** What a rank has once it has joined. */
interface Belongings {
  /** Random, and the same on every rank. */
  readonly id: number;
  readonly rank: number;
  readonly places: readonly Place[];
  readonly nodes: readonly (readonly number[])[];
  /** For the ranks of this node, with one hold on each. */
  readonly neighbours: readonly (Neighbour | undefined)[];
  readonly commons: SharedCommons;
  /** Present if there are several nodes. */
  readonly network?: Network;
  /** GB/s of the slowest interface that says. */
  readonly linkSpeed?: number;
}

/** What one `init` owns, shared by every communicator derived from it. Its ranks are those of that first one. */
export class Endpoint {
  readonly id: number;
  readonly rank: number;
  readonly places: readonly Place[];
  /** The number of each rank's node. */
  readonly nodeOf: number[] = [];
  readonly neighbours: Belongings['neighbours'];
  readonly commons: SharedCommons;
  readonly network: Network | undefined;
  /** These two are the same on every rank: see the tuner's `Conditions`. */
  readonly threadsPerCore: number;
  readonly linkSpeed: number | undefined;
  /** Stands for the rank whose calls are ordered together, which after `grow` is that of an older endpoint. */
  lineage: object = {};
  /** Set once, while it joins, if its calls are traced. */
  trace: Trace | undefined = undefined;
  readonly #detach: () => void;
  #regions = 0;
  #users = 0;

  constructor({ id, rank, places, nodes, neighbours, commons, network, linkSpeed }: Belongings) {
    this.id = id;
    this.rank = rank;
    this.places = places;
    for (const [node, ranks] of nodes.entries()) for (const member of ranks) this.nodeOf[member] = node;
    this.neighbours = neighbours;
    this.commons = commons;
    commons.users++;
    this.network = network;
    const crowding = crowdingOf(places);
    const rationing = rationingOf(places);
    this.threadsPerCore = Math.max(...crowding.values(), ...new Set(rationing));
    this.linkSpeed = crowding.size === 1 ? Infinity : linkSpeed;
    this.#detach = attach((crowding.get(places[rank].machine) as number) > 1, rationing[rank] > 1);
  }

  /** A region of every node's file that nobody has used or will propose. Region 0 is the first communicator's. */
  proposeRegion(): number {
    const index = ++this.#regions * this.places.length + this.rank;
    if (index < MAX_REGIONS) return index;
    throw new CollectiveError(
      'SystemError',
      'This job has made all the communicators it can; call init() for a new one',
    );
  }

  retain(): void {
    this.#users++;
  }

  release(): void {
    if (--this.#users === 0) this.close();
  }

  close(): void {
    this.#detach();
    this.network?.close();
    this.trace?.close();
    for (const neighbour of this.neighbours) neighbour?.release();
    if (--this.commons.users === 0) close(this.commons.fd);
  }
}
