// Copies parts of a job's memory into this thread's window, where the flight recorder's own code can read them.
// Reading a file, unlike mapping it, gives a hole no page.
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { legendOf, type Nameplate, nameplateOf } from '../../health/nameplate.js';
import { lastMessageOf, positionOf, recentCalls } from '../../health/recorder.js';
import { type Verdict, verdictIn } from '../../health/verdict.js';
import { Bulletin } from '../../memory/bulletin.js';
import { base, memory, reserve, views } from '../../memory/window.js';
import { isHeld } from '../../os/lifeline.js';
import { HEADER_BYTES, MEMBER_BYTES } from '../../transports/geometry.js';
import { Header, type Left, Member } from '../../transports/layout.js';
import { Status } from '../../transports/status.js';
import type { Waits } from '../../transports/waits.js';
import { leadsTo, type RegionFile, unlessGone } from './processes.js';

const { i32, f64 } = views;

const RECENT_CALLS = 16;

export interface Seat extends Nameplate {
  readonly left: Left;
  readonly position: string;
  readonly lastMessage: string | undefined;
  readonly calls: ReturnType<typeof recentCalls>;
  /** If this member published its node's. */
  readonly verdict: Verdict | undefined;
}

export interface Page {
  readonly thread: number;
  /** The key of its process. */
  readonly process: string;
  readonly alive: boolean;
  readonly waits: Waits | undefined;
}

let copy = 0;

/** @param read Gets a function that copies bytes of the file and gives their address, good until the next copy. */
function reading<T>(
  path: string,
  label: 'job' | 'status',
  read: (load: (offset: bigint, bytes: number) => number) => T,
): T | undefined {
  copy ||= reserve(Status.Bytes);
  // The process may have given that number to another file since it was listed.
  const fd = unlessGone(() => leadsTo(path, label) && openSync(path, constants.O_NONBLOCK | constants.O_NOCTTY));
  if (typeof fd !== 'number') return undefined;
  try {
    if (!leadsTo(`/proc/self/fd/${fd}`, label)) return undefined;
    return read((offset, bytes) => {
      readSync(fd, Buffer.from(memory.buffer, copy, bytes), 0, bytes, offset);
      return copy;
    });
  } finally {
    closeSync(fd);
  }
}

function seatAt(member: number, author: number): Seat | undefined {
  const nameplate = nameplateOf(member);
  if (!nameplate) return undefined;
  return {
    ...nameplate,
    left: i32[(member + Member.Left) / 4],
    position: positionOf(member),
    lastMessage: lastMessageOf(member),
    calls: recentCalls(member, RECENT_CALLS),
    verdict: nameplate.rank === author ? verdictIn(member) : undefined,
  };
}

export function readRegion({ path, offset }: RegionFile): Seat[] | undefined {
  return reading(path, 'job', (load) => {
    const header = load(offset, HEADER_BYTES);
    const { seats, spacing } = legendOf(header);
    const author = i32[(header + Header.Failure) / 4] - 1;
    const blocks = Array.from({ length: seats }, (_, seat) => offset + BigInt(HEADER_BYTES + seat * spacing));
    return blocks.flatMap((block) => seatAt(load(block, MEMBER_BYTES), author) ?? []);
  });
}

export function readPage(path: string): Page | undefined {
  return reading(path, 'status', (load) => {
    // A copy is whole if the bulletin has the same version before and after it.
    const version = () => i32[(load(0n, Status.Waits + 4) + Status.Waits) / 4];
    for (let before = Number.NaN, after = version(); before !== after; after = version()) {
      before = after;
      load(0n, Status.Bytes);
    }
    const name = Buffer.from(memory.buffer, copy + Status.Process, Status.Lifeline - Status.Process);
    return {
      thread: f64[(copy + Status.Id) / 8],
      process: name.toString('utf8', 0, name.indexOf(0)),
      alive: isHeld(base + copy + Status.Lifeline),
      waits: new Bulletin<Waits>(copy + Status.Waits, Status.Bytes - Status.Waits).read(),
    };
  });
}
