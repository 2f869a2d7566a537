// A region says whose it is, so that `tsccl status` can read it from outside the job.
import type { Settings } from '../config/settings.js';
import { runsOf } from '../errors/ranks.js';
import { memory, views } from '../memory/window.js';
import type { Fabric } from '../transports/fabric.js';
import { Header, Member } from '../transports/layout.js';
import { Neighbour } from '../transports/neighbour.js';

const { i32 } = views;

/** Changes whenever one release would misread the header, blocks or status pages of another. */
const LAYOUT_VERSION = 1;
/** With these, the longest nameplate fits. */
const MAX_NAME = 64;
const MAX_RUNS = 40;

export interface Nameplate {
  /** The ids of its endpoint, communicator and thread. */
  readonly job: number;
  readonly comm: string;
  readonly thread: number;
  readonly name?: string;
  readonly rank: number;
  readonly size: number;
  readonly pid: number;
  /** When it was made, by `Date.now()`. */
  readonly since: number;
  /** The ranks on this machine, of whichever node, as runs. */
  readonly here: readonly (readonly [number, number])[];
}

interface Resident {
  readonly fabric: Fabric;
  readonly hash: string;
  readonly settings: Settings;
  readonly members: readonly number[];
  readonly endpoint: { readonly id: number; readonly places: readonly { readonly machine: string }[] };
}

function spaceOf(member: number): Buffer {
  return Buffer.from(memory.buffer, member + Member.Nameplate, Member.Verdict - Member.Nameplate);
}

export function putUpNameplate({ fabric, hash, settings, members, endpoint }: Resident): void {
  const { rank, region } = fabric;
  const machines = members.map((member) => endpoint.places[member].machine);
  const nameplate: Nameplate = {
    job: endpoint.id,
    comm: hash,
    thread: Neighbour.self.id,
    name: settings.config.name?.slice(0, MAX_NAME),
    rank,
    size: members.length,
    pid: process.pid,
    since: Date.now(),
    here: runsOf([...machines.keys()].filter((other) => machines[other] === machines[rank])).slice(0, MAX_RUNS),
  };
  spaceOf(fabric.member(rank)).write(JSON.stringify(nameplate));
  const spacing = region.member(1) - region.member(0);
  i32.set([LAYOUT_VERSION, region.geometry.local, spacing], (region.control + Header.Legend) / 4);
}

/** How a region's blocks lie. It has none if it is being made, has been given back, or is another release's. */
export function legendOf(header: number): { seats: number; spacing: number } {
  const [version, seats, spacing] = i32.subarray((header + Header.Legend) / 4);
  return { seats: version === LAYOUT_VERSION ? seats : 0, spacing };
}

/** Gives nothing until the member has written all of it. */
export function nameplateOf(member: number): Nameplate | undefined {
  const space = spaceOf(member);
  try {
    return JSON.parse(space.toString('utf8', 0, space.indexOf(0)));
  } catch {
    return undefined;
  }
}

/** How the logs name a communicator. */
export function commIdOf(hash: string): string {
  return `0x${BigInt(hash).toString(16)}`;
}
