import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const cwd = fileURLToPath(new URL('.', import.meta.url));

/** Runs Node on these words. Resolves with the JSON on the last line of its output, and has the process as `child`. */
export function runNode(...words) {
  const running = promisify(execFile)(process.execPath, words.map(String), { cwd });
  const result = running.then(({ stdout }) => JSON.parse(/\{.*\}$/.exec(stdout.trim())[0]));
  return Object.assign(result, { child: running.child });
}

export const runRanks = (ranks, ...words) => runNode('node_modules/.bin/tsccl', 'run', '-n', ranks, ...words);
