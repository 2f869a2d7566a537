// The starts and ends of traced calls, on their way from whichever thread drives the engine to the trace thread.
// A full ring drops calls and counts them: a rank never waits for its trace.
import { views } from '../memory/window.js';
import { Do, Op } from '../plan/layout.js';
import { LOCAL } from '../plan/step.js';

const { i32, f64 } = views;

/** Cells of a traced communicator's record. Counts of the messages sent to and received from each rank follow. */
export const enum Source {
  Ring,
  Id,
  Dropped,
  Messages,
}

export const enum Stage {
  Started,
  Finished,
  Failed,
}

export const enum Entry {
  Source,
  /** That source's count of dropped calls. */
  Dropped,
  Stage,
  /** A collective's turn, or how many messages have finished between these two ranks in this direction. */
  Number,
  Signature,
  Shape,
  Count,
  Bytes,
  Label,
  /** The other end of a message that has finished. */
  Peer,
  Start,
  End,
  Size,
}

/** The counts of entries written and read are 32-bit words, in lines of their own. */
const [WRITTEN, READ, FIRST_ENTRY] = [0, 32, 32];
export const RING_ENTRIES = 2 ** 17;
/** Starts leave this much room, so that a call whose start was noted gets its end noted too. */
const KEPT_FOR_ENDS = 2 ** 13;

export const RING_CELLS = FIRST_ENTRY + RING_ENTRIES * Entry.Size;

function entryAt(ring: number, index: number): number {
  return ring + FIRST_ENTRY + (index & (RING_ENTRIES - 1)) * Entry.Size;
}

/** The caller must hold the engine. Times are in microseconds. */
export function noteStage(op: number, stage: Stage, start: number, end: number): void {
  const source = f64[op + Op.Trace] | 0;
  let number = f64[op + Op.Turn];
  let count = f64[op + Op.Count];
  let bytes = f64[op + Op.Bytes];
  let peer = LOCAL;
  if (number === 0 && stage === Stage.Finished) {
    // A message's last step has one source and one target, and by now knows its sender and its length.
    const step = op + f64[op + Op.End] - Do.Operands - 2;
    const sends = f64[step + Do.Operands] === LOCAL;
    peer = f64[step + Do.Operands + Number(sends)];
    number = ++f64[source + Source.Messages + 2 * peer + Number(sends)];
    count = f64[step + Do.Count];
    bytes = count * f64[op + Op.Width];
  }

  const ring = f64[source + Source.Ring] | 0;
  const written = i32[2 * ring + WRITTEN];
  const unread = (written - Atomics.load(i32, 2 * ring + READ)) | 0;
  if (stage === Stage.Started) f64[op + Op.Unnoted] = unread >= RING_ENTRIES - KEPT_FOR_ENDS ? 1 : 0;
  if (unread >= RING_ENTRIES || (f64[op + Op.Unnoted] !== 0 && stage !== Stage.Failed)) {
    if (stage !== Stage.Started) f64[source + Source.Dropped]++;
    return;
  }
  const entry = entryAt(ring, written);
  f64[entry + Entry.Source] = f64[source + Source.Id];
  f64[entry + Entry.Dropped] = f64[source + Source.Dropped];
  f64[entry + Entry.Stage] = stage;
  f64[entry + Entry.Number] = number;
  f64[entry + Entry.Signature] = f64[op + Op.Signature];
  f64[entry + Entry.Shape] = f64[op + Op.Shape];
  f64[entry + Entry.Count] = count;
  f64[entry + Entry.Bytes] = bytes;
  f64[entry + Entry.Label] = f64[op + Op.Label];
  f64[entry + Entry.Peer] = peer;
  f64[entry + Entry.Start] = start;
  f64[entry + Entry.End] = end;
  Atomics.store(i32, 2 * ring + WRITTEN, written + 1);
}

/** Passes up to `most` entries to `take`, until that refuses one, and gives how many it took. */
export function readRing(ring: number, most: number, take: (entry: number) => boolean): number {
  const first = i32[2 * ring + READ];
  const waiting = Math.min((Atomics.load(i32, 2 * ring + WRITTEN) - first) | 0, most);
  let taken = 0;
  while (taken < waiting && take(entryAt(ring, first + taken))) taken++;
  Atomics.store(i32, 2 * ring + READ, first + taken);
  return taken;
}
