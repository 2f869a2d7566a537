// A communicator fails once, for all its ranks: the first to publish a verdict sets the failure word, which stops
// every operation, and the others report what it found.
import type { ErrorCode } from '../errors/collective-error.js';
import { memory, views } from '../memory/window.js';
import type { Fabric } from '../transports/fabric.js';
import { MEMBER_BYTES } from '../transports/geometry.js';
import { Header, Member } from '../transports/layout.js';

const { i32 } = views;

export interface Verdict {
  readonly code: ErrorCode;
  readonly message: string;
  /** The ranks at fault. */
  readonly ranks: readonly number[];
  readonly cause?: unknown;
}

/** These mean the same on every rank. Any other is, to the peers, something that went wrong on a remote one. */
const SHARED_CODES: readonly ErrorCode[] = ['Mismatch', 'Timeout', 'RemoteError'];

/** Half of a rank's space for a verdict: the rest is for a list of every rank. */
const MAX_MESSAGE_BYTES = (MEMBER_BYTES - Member.Verdict) / 2;

function spaceOf({ region }: Fabric, rank: number): Buffer {
  return Buffer.from(memory.buffer, region.member(rank) + Member.Verdict, MEMBER_BYTES - Member.Verdict);
}

export function publish(fabric: Fabric, { code, message, ranks }: Verdict): void {
  const { rank, region } = fabric;
  const shared = SHARED_CODES.includes(code);
  const head = JSON.stringify(shared ? { code, ranks } : { code: 'RemoteError', ranks: [rank] });
  const text = Buffer.from(shared ? message : `Rank ${rank} failed: ${message}`).subarray(0, MAX_MESSAGE_BYTES);
  spaceOf(fabric, rank).write(`${head}\n${text}`);
  Atomics.compareExchange(i32, (region.control + Header.Failure) / 4, 0, rank + 1);
  for (const neighbour of fabric.neighbours) neighbour.wake();
}

export function published(fabric: Fabric): Verdict | undefined {
  const author = Atomics.load(i32, (fabric.region.control + Header.Failure) / 4) - 1;
  if (author < 0) return undefined;
  const space = spaceOf(fabric, author);
  const headEnd = space.indexOf('\n');
  return {
    ...JSON.parse(space.toString('utf8', 0, headEnd)),
    message: space.toString('utf8', headEnd + 1, space.indexOf(0)),
  };
}
