// What a rank holds beyond Node and the caller's arrays, and how that and the time grow with the job.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { verdict } from '../targets.js';

const MiB = 2 ** 20;
/** The garbage collector moves the figure by about this many MiB. */
const NOISE = 2;
const path = (name) => fileURLToPath(new URL(name, import.meta.url));

/** Runs stages, each [bytes, calls], and gives the worst rank's figures after each. */
function run(ranks, ...stages) {
  const argv = [path('../../dist/cli/main.js'), 'run', '-n', ranks, path('memory-rank.js'), JSON.stringify(stages)];
  return JSON.parse(/\[\{.*\]/.exec(execFileSync(process.execPath, argv))[0]);
}

/** V8 enlarges its young generation, up to 32 MiB, in any program that awaits in a loop. */
function growth(what, before, after) {
  const range = (key) => `${before[key].toFixed(1)} to ${after[key].toFixed(1)} MiB`;
  const flat = after.withoutYoung - before.withoutYoung < NOISE;
  return `memory, ${what}: ${range('extra')}; less V8's young generation, ${range('withoutYoung')}${verdict('no growth', flat)}`;
}

export function memory({ quick }) {
  const [{ extra }] = run(8, [64 * MiB, 2]);
  const lines = [`memory of a rank, of 8: ${extra.toFixed(1)} MiB${verdict(64, extra < 64)}`];
  if (quick) return lines;
  const [first, shorter, second, longer] = run(2, [64 * MiB, 3], [256 * MiB, 5], [2048 * MiB, 1], [2560 * MiB, 3]);
  const factor = longer.ms / shorter.ms;
  return [
    ...lines,
    growth('messages of 64 MiB to 2 GiB', first, second),
    growth('over 10 million calls', ...run(2, [64, 1e6], [64, 1e7])),
    `time, 256 MiB to 2.5 GiB: ${shorter.ms.toFixed(0)} to ${longer.ms.toFixed(0)} ms, ${factor.toFixed(1)} times${verdict(12, factor <= 12)}`,
  ];
}
