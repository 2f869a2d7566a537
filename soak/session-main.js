// Each session has a process to itself, so that ranks which are threads measure nothing but their own job.
import { once } from 'node:events';
import fc from 'fast-check';
import { anyCall, setups } from '../test/support/properties/arbitraries.js';
import { roundsFor } from './plan.js';
import { randomOf } from './random.js';
import { Session } from './session.js';
import { drawSum } from './work.js';

/** Most calls are cut short, or the long ones would take all the time. */
function drawCalls(seed, numRuns) {
  const shorten = ({ elements }) => ({ chunks: 0, elements: Math.abs(elements) });
  const calls = fc.sample(anyCall, { seed, numRuns, unbiased: true });
  return calls.map((call, index) => (index % 12 ? { ...call, lengths: call.lengths.map(shorten) } : call));
}

const [{ setup, faults, patience, ...limits }] = await once(process, 'message');
process.once('disconnect', () => process.exit());
const { seed, operations } = limits;
const random = randomOf(seed);
const session = {
  ...limits,
  ranks: setup.ranks,
  calls: drawCalls(seed, Math.min(Math.ceil(operations / 10), 600)),
  sums: Array.from({ length: 400 }, () => drawSum(random, setup.ranks)),
  configs: fc.sample(setups(), { seed, numRuns: 50, unbiased: true }).map(({ config }) => config),
};
const { figures, problem } = await new Session(setup).run({ ...session, rounds: roundsFor(session, faults) }, patience);
process.send({ figures, problem }, () => process.exit());
