import { mapBulk, mapControl, unmap, views } from '../memory/window.js';
import { createMemoryFile, discard } from '../os/pages.js';
import type { Geometry } from './geometry.js';
import { Header } from './layout.js';

const { i32 } = views;

export const REGION_SPACING = 2n ** 32n;

/** The number of regions in a job's file. Each is used once, so a new communicator always finds zeros. */
export const MAX_REGIONS = 2 ** 30;

/** The file that the ranks of one `init` on one node share, and that holds the region of every communicator derived from it. */
export interface Commons {
  readonly id: number;
  readonly fd: number;
}

export function createCommonsFile(): number {
  return createMemoryFile('tsccl-job', BigInt(MAX_REGIONS) * REGION_SPACING);
}

export function offsetOfRegion(index: number): bigint {
  return BigInt(index) * REGION_SPACING;
}

const mapped = new Map<string, Region>();

/** The memory that one communicator's ranks on one node share, mapped once for all of them that live in this thread. */
export class Region {
  readonly geometry: Geometry;
  readonly control: number;
  readonly staging: number;
  readonly #key: string;
  readonly #offset: bigint;
  #users = 0;

  private constructor(key: string, fd: number, index: number, geometry: Geometry) {
    this.geometry = geometry;
    this.#key = key;
    this.#offset = offsetOfRegion(index);
    this.control = mapControl(fd, this.#offset, geometry.controlBytes);
    this.staging = mapBulk(fd, this.#offset + BigInt(geometry.controlBytes), geometry.stagingBytes);
  }

  static enter(commons: Commons, index: number, geometry: Geometry): Region {
    const key = `${commons.id}/${index}`;
    const region = mapped.get(key) ?? new Region(key, commons.fd, index, geometry);
    mapped.set(key, region);
    region.#users++;
    return region;
  }

  /** The address of a member's block, by its number within the node. */
  member(seat: number): number {
    return this.control + this.geometry.member(seat);
  }

  timings(seat: number): number {
    return this.control + this.geometry.timings(seat);
  }

  /** What a rank has sent stays readable after it leaves; the last one out returns the memory, not counting `killed` ones. */
  leave(commons: Commons, killed = 0): void {
    const { local, controlBytes, stagingBytes } = this.geometry;
    const last = Atomics.add(i32, (this.control + Header.Departures) / 4, 1) + killed >= local - 1;
    if (last) discard(commons.fd, this.#offset, controlBytes + stagingBytes);
    if (--this.#users > 0) return;
    mapped.delete(this.#key);
    unmap(this.control, controlBytes);
    unmap(this.staging, stagingBytes);
  }
}
