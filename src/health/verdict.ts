// A communicator fails once, for all its ranks: the first to publish a verdict sets the failure word, which stops
// every operation, and the others report what it found. Other nodes get it as a notice.
import type { ErrorCode } from '../errors/collective-error.js';
import { memory, views } from '../memory/window.js';
import type { Fabric } from '../transports/fabric.js';
import { MEMBER_BYTES } from '../transports/geometry.js';
import { Header, Member } from '../transports/layout.js';
import type { SharedVerdict } from '../transports/remote.js';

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

/** Half of a rank's space for a verdict: the rest is for the list of ranks. */
const MAX_MESSAGE_BYTES = (MEMBER_BYTES - Member.Verdict) / 2;
const MAX_NAMED_RANKS = 320;

function spaceOf(member: number): Buffer {
  return Buffer.from(memory.buffer, member + Member.Verdict, MEMBER_BYTES - Member.Verdict);
}

function failureWord({ region }: Fabric): number {
  return (region.control + Header.Failure) / 4;
}

/** Tells the ranks of this node, and says whether this is the first verdict that they have had. */
export function publishHere(fabric: Fabric, { code, message, ranks }: SharedVerdict): boolean {
  if (Atomics.load(i32, failureWord(fabric)) !== 0) return false;
  const head = JSON.stringify({ code, ranks: ranks.slice(0, MAX_NAMED_RANKS) });
  spaceOf(fabric.member(fabric.rank)).write(`${head}\n${Buffer.from(message).subarray(0, MAX_MESSAGE_BYTES)}`);
  const first = Atomics.compareExchange(i32, failureWord(fabric), 0, fabric.rank + 1) === 0;
  for (const neighbour of fabric.neighbours) neighbour?.wake();
  return first;
}

export function publish(fabric: Fabric, { code, message, ranks }: Verdict): void {
  const { rank, remote } = fabric;
  const shared: SharedVerdict = SHARED_CODES.includes(code)
    ? { code, message, ranks }
    : { code: 'RemoteError', message: `Rank ${rank} failed: ${message}`, ranks: [rank] };
  if (publishHere(fabric, shared)) remote?.announce(published(fabric) as Verdict);
}

export function published(fabric: Fabric): Verdict | undefined {
  fabric.remote?.catchUp();
  const author = Atomics.load(i32, failureWord(fabric)) - 1;
  return author < 0 ? undefined : verdictIn(fabric.member(author));
}

/** Reads the block of the member that the failure word names. */
export function verdictIn(member: number): Verdict {
  const space = spaceOf(member);
  const headEnd = space.indexOf('\n');
  return {
    ...JSON.parse(space.toString('utf8', 0, headEnd)),
    message: space.toString('utf8', headEnd + 1, space.indexOf(0)),
  };
}
