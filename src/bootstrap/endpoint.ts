import { attach } from '../engine/driver.js';
import { CollectiveError } from '../errors/collective-error.js';
import { close } from '../os/libc.js';
import type { Neighbour } from '../transports/neighbour.js';
import { type Commons, MAX_REGIONS } from '../transports/region.js';

/** Where a rank runs. */
export interface Place {
  readonly host: string;
  readonly pid: number;
  /** Equal for ranks on one node. */
  readonly hostId: string;
  readonly cores: readonly number[];
}

/** A job's file, closed by the last of the endpoints in this thread that use it. */
export interface SharedCommons extends Commons {
  users: number;
}

/** What one `init` owns, shared by every communicator derived from it. Its ranks are those of that first one. */
export class Endpoint {
  readonly rank: number;
  readonly places: readonly Place[];
  readonly neighbours: readonly Neighbour[];
  readonly commons: SharedCommons;
  /** The job's threads for each core that any of them may use; the same on every rank. */
  readonly threadsPerCore: number;
  readonly #detach: () => void;
  #regions = 0;
  #users = 0;

  /** Takes over one hold on each neighbour. */
  constructor(rank: number, places: readonly Place[], neighbours: readonly Neighbour[], commons: SharedCommons) {
    this.rank = rank;
    this.places = places;
    this.neighbours = neighbours;
    this.commons = commons;
    commons.users++;
    const cores = new Set(places.flatMap((place) => place.cores));
    this.threadsPerCore = new Set(neighbours).size / cores.size;
    this.#detach = attach(this.threadsPerCore > 1);
  }

  /** A region of the job's file that nobody has used or will propose. Region 0 is the first communicator's. */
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
    if (--this.#users > 0) return;
    this.#detach();
    for (const neighbour of this.neighbours) neighbour.release();
    if (--this.commons.users === 0) close(this.commons.fd);
  }
}
