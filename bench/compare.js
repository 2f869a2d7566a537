// Measures contenders, each a job and one of its variants, against each other at one size.
const TURN_US = 20_000;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Runs growing batches for `milliseconds`. Returns how many calls fill a turn. */
async function warmUp(job, task, milliseconds) {
  let calls = 1;
  for (let spent = 0, best = Infinity; spent < milliseconds * 1000; ) {
    const time = await job.measure(task, 0, calls);
    spent += time * calls;
    best = Math.min(best, time);
    calls = Math.max(2, Math.min(calls * 8, Math.round(TURN_US / best)));
  }
  return calls;
}

/**
 * Returns each contender's microseconds a call, one sample a round. Rounds are short because the latency between cores
 * can change severalfold within seconds: only samples of the same round are comparable.
 */
export async function sample(contenders, { bytes, inPlace, rounds }) {
  const turns = [];
  for (const { name, job, variant, warmUpMs } of contenders) {
    const task = { variant, bytes, inPlace };
    await job.check(task);
    turns.push({ name, job, task, calls: await warmUp(job, task, warmUpMs), times: [] });
  }
  for (let round = 0; round < rounds; round++) {
    for (const { job, task, calls, times } of round % 2 ? turns.toReversed() : turns) {
      times.push(await job.measure(task, calls >> 2, calls));
    }
  }
  return Object.fromEntries(turns.map(({ name, times }) => [name, times]));
}

/** The median of `combine` over the samples of each round. */
export function paired(first, second, combine) {
  return median(first.map((time, round) => combine(time, second[round])));
}

/** How many times as fast as the fastest peer: the least, over the peers, of the median of the paired ratios. */
export function ratioToFastest(ours, peers) {
  return Math.min(...peers.map((theirs) => paired(theirs, ours, (their, our) => their / our)));
}
