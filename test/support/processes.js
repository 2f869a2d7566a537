import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

/** Starts Node with `args`, as {@link start} does. */
export const startNode = (t, args, env) => start(t, [process.execPath, ...args], env);

/** Starts a command, to be killed at the end of test `t` at the latest, and collects its output. */
export function start(t, [command, ...args], env = {}) {
  const child = spawn(command, args, { env: { ...process.env, NODE_TEST_CONTEXT: undefined, ...env } });
  t.after(() => child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, 'close').then(([code, signal]) => ({ status: code ?? signal, ...output }));
  return { child, output, ended };
}

/** Waits until `condition()` holds, and fails if it does not within 20 s. */
export async function until(condition) {
  const deadline = performance.now() + 20_000;
  while (!condition()) {
    if (performance.now() > deadline) throw new Error(`Never came true: ${condition}`);
    await sleep(5);
  }
}

/** The kernel's letter for the state of a process; `Z`, as for a zombie, once it has ended. */
export function stateOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)[0];
  } catch {
    return 'Z';
  }
}

export const hasEnded = (pid) => 'ZX'.includes(stateOf(pid));
