// From typing the command to the end of a job that makes one all-reduce.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { median, paired } from '../compare.js';
import { confined } from '../libraries.js';
import { verdict } from '../targets.js';

const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const ROUNDS = 11;

function millisecondsOf({ argv: [program, ...args], env }) {
  const start = performance.now();
  execFileSync(program, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'inherit'] });
  return performance.now() - start;
}

export function startUp(_options, peers) {
  const script = [process.execPath, path('first-result.js')];
  const commands = {
    'tsccl run': { argv: [process.execPath, path('../../dist/cli/main.js'), 'run', '-n', '2', script[1]] },
  };
  const openMpi = peers.find(({ name }) => name === 'openmpi/ob1');
  if (openMpi) {
    commands['the same script under mpirun'] = { argv: [...openMpi.launcher, '-n', '2', ...script] };
    [commands['a C program under mpirun']] = confined(openMpi, 'shm').commands(2);
  }
  const rounds = Array.from({ length: ROUNDS }, () => Object.values(commands).map(millisecondsOf));
  const timesOf = (index) => rounds.map((round) => round[index]);
  return Object.keys(commands).map((name, index) => {
    const time = median(timesOf(index));
    const ahead = paired(timesOf(index), timesOf(0), (theirs, ours) => theirs / ours);
    const standing =
      index === 0 ? verdict(250, time < 250) : `, ${ahead.toFixed(2)} times ours${verdict(1, ahead > 1)}`;
    return `start-up of 2 ranks, ${name}: ${time.toFixed(0)} ms${standing}`;
  });
}
