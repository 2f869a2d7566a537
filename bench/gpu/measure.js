const ROUNDS = 5;
/** A timed batch lasts about this long, and has at least so many calls. */
const BATCH_MS = 4;
const MIN_CALLS = 4;
const MAX_CALLS = 400;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const geometricMean = (values) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

/** From the first call until the host knows that the last has ended, in microseconds a call. */
async function time({ call, finish }, calls) {
  const start = performance.now();
  let last;
  for (let count = 0; count < calls; count++) last = call();
  await finish(last);
  return ((performance.now() - start) * 1000) / calls;
}

/** Times batches of the contenders' calls in turn, and gives each one's time in every round. */
export async function race(contenders) {
  const entries = Object.entries(contenders);
  const calls = [];
  for (const [, contender] of entries) {
    await time(contender, 1);
    const fitting = Math.round((1000 * BATCH_MS) / (await time(contender, 2 * MIN_CALLS)));
    calls.push(Math.min(MAX_CALLS, Math.max(MIN_CALLS, fitting)));
  }
  const times = Object.fromEntries(entries.map(([name]) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, [name, contender]] of entries.entries()) times[name].push(await time(contender, calls[index]));
  }
  return times;
}
