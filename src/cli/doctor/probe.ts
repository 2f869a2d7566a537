// Measures the way between two ranks, with data that is checked.
import type { Communicator } from '../../index.js';

export interface Measure {
  readonly transport: string;
  /** One way, for 8 bytes. */
  readonly microseconds: number;
  /** GB/s, for 4 MiB. */
  readonly bandwidth: number;
  readonly intact: boolean;
}

const LONG_BYTES = 4 * 2 ** 20;
/** Each size is timed until it has had so many rounds, for the code to be compiled, or this long. */
const ROUNDS = 2000;
const BUDGET_MS = 150;

/** The lower rank sends and times; the other echoes until the first byte is 0. Gives the least time for one way, in µs. */
function bounce(comm: Communicator, peer: number, bytes: number): { microseconds: number; intact: boolean } {
  const [sent, echo] = [0, 1].map(() => comm.alloc('uint8', bytes));
  let least = Infinity;
  if (comm.rank > peer) {
    do comm.sendSync(comm.recvSync(echo, peer), peer);
    while (echo[0] !== 0);
  } else {
    for (let index = 0; index < bytes; index++) sent[index] = index % 251;
    const end = performance.now() + BUDGET_MS;
    for (let round = 0, last = false; !last; round++) {
      const start = performance.now();
      last = round >= ROUNDS || (round >= 3 && start > end);
      sent[0] = Number(!last);
      comm.sendSync(sent, peer);
      comm.recvSync(echo, peer);
      least = Math.min(least, performance.now() - start);
    }
  }
  const intact = Buffer.compare(sent, echo) === 0;
  for (const array of [sent, echo]) comm.free(array);
  return { microseconds: least * 500, intact };
}

/** Both ranks call it. Only the lower one's result means anything. */
export function measure(comm: Communicator, peer: number): Measure {
  const [short, long] = [8, LONG_BYTES].map((bytes) => bounce(comm, peer, bytes));
  const bandwidth = LONG_BYTES / long.microseconds / 1000;
  return {
    transport: comm.peers[peer].transport,
    microseconds: short.microseconds,
    bandwidth,
    intact: short.intact && long.intact,
  };
}

export function describeMeasure({ transport, microseconds, bandwidth }: Measure): string {
  return `${transport}, ${microseconds.toFixed(1)} µs, ${bandwidth.toFixed(1)} GB/s`;
}

export default (comm: Communicator): Measure => measure(comm, 1 - comm.rank);
