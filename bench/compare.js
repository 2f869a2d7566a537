// Measures contenders against each other. Each is { name, job, variant, task, isPeer }, and warms up for so many calm `turns`.
import { rootsOf } from './task.js';

/** After warming up, a peer goes on only if it is one of so many fastest, and within this factor of the first. */
const FINALISTS = 3;
const HOPELESS = 1.6;
const MAX_WARM_UP_TURNS = 8;
/** V8 optimises a function only after many calls, so code that has not run before gets these, or so many turns. */
const COLD = { calls: 5000, turns: 25 };

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function geometricMean(values) {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

/** Runs growing batches for a time. Gives the least time of a call, and how many fill a turn. */
async function runFor({ job, variant, task }, milliseconds, turnMs, { best, calls }) {
  for (let spent = 0; spent < milliseconds * 1000; ) {
    const time = await job.measure(variant, task, 0, calls);
    if (Number.isNaN(time)) break;
    spent += time * calls;
    best = Math.min(best, time);
    // Every rank is the root equally often.
    const roots = rootsOf(task);
    calls = roots * Math.ceil(Math.min(calls * 8, (1000 * turnMs) / best) / roots);
  }
  return { best, calls };
}

/** Ours go on for as long as V8 finds more to compile, which spinning ranks would keep it from. */
async function warmUp(contender, turnMs) {
  const { job, compiles, turns, isCold } = contender;
  let state = await runFor(contender, 1e-6, turnMs, { best: Infinity, calls: rootsOf(contender.task) });
  for (
    let done = 0, made = 0;
    isCold && done < COLD.turns && made < COLD.calls && state.best < 1000 * turnMs;
    done++, made += state.calls
  ) {
    state = await runFor(contender, turnMs, turnMs, state);
  }
  for (let done = 0, calm = 0; calm < turns && done < MAX_WARM_UP_TURNS * turns; done++) {
    state = await runFor(contender, turnMs, turnMs, state);
    calm = compiles && (await job.rest()) ? 0 : calm + 1;
    // A long call is mostly not JavaScript.
    if (state.best > 1000 * turnMs) break;
  }
  return state;
}

/** Independent libraries must arrive at the same bytes. */
async function checkAgreement(turns) {
  const checked = turns.filter(({ task, isFloor }) => task === turns[0].task && !isFloor);
  const sums = [];
  for (const { job, variant, task } of checked) sums.push(await job.check(variant, task));
  if (new Set(sums).size === 1) return;
  const listed = checked.map(({ name }, index) => `${name} ${sums[index]}`).join('; ');
  throw new Error(`the results of ${JSON.stringify(turns[0].task)} differ: ${listed}`);
}

/**
 * Returns each contender's microseconds a call, one sample a round. Rounds are short because the latency between cores
 * can change severalfold within seconds: only samples of the same round are comparable.
 */
export async function sample(contenders, { rounds, turnMs }) {
  const warm = [];
  for (const contender of contenders) warm.push({ ...contender, ...(await warmUp(contender, turnMs)), times: [] });
  const peers = warm.filter(({ isPeer }) => isPeer).sort((a, b) => a.best - b.best);
  const finalists = peers.slice(0, FINALISTS).filter(({ best }) => best < HOPELESS * peers[0].best);
  const turns = warm.filter((turn) => (turn.isPeer ? finalists.includes(turn) : turn.best < Infinity));
  for (let round = 0; round < rounds; round++) {
    for (const { job, variant, task, calls, times } of round % 2 ? turns.toReversed() : turns) {
      times.push(await job.measure(variant, task, calls >> 2, calls));
    }
  }
  await checkAgreement(turns);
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
