// Ways to run a function on ranks. One that runs in another process or thread travels as text, so it cannot use the
// variables around it: only its arguments, `assert`, and the exports of tsccl and of kit.js.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { createUniqueId, init, initAll, launch } from 'tsccl';
import { PATIENCE } from './kit.js';

export const MODES = ['process', 'thread'];

const fixture = (name) => fileURLToPath(new URL(`../fixtures/ranks/${name}.js`, import.meta.url));

function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

/** Changes this process's environment until the test ends. */
export function setEnv(t, variables) {
  const before = Object.fromEntries(Object.keys(variables).map((name) => [name, process.env[name]]));
  setVariables(variables);
  t.after(() => setVariables(before));
}

/** Aborts communicators when the test ends, and returns them. */
export function owned(t, comms) {
  t.after(() => {
    for (const comm of comms) comm?.abort();
  });
  return comms;
}

/** Ranks in this thread. */
export async function localRanks(t, size, config = {}) {
  return owned(t, await initAll(size, { timeout: PATIENCE, ...config }));
}

/** Calls `action(comm, rank)` on ranks in this thread, and waits for all. */
export function each(comms, action) {
  return Promise.all(comms.map(action));
}

/** A second communicator of the same ranks. */
export async function duplicate(t, comms, config) {
  return owned(t, await each(comms, (comm) => comm.split({ color: 0, config })));
}

/** Launches ranks that each run `body(comm, ...args)`. */
export function onRanks({ args = [], env, ...options }, body) {
  const variables = { TSCCL_TIMEOUT: String(PATIENCE), ...env };
  return launch(fixture('launched'), { ...options, env: variables, args: [String(body), ...args] });
}

/** Runs `body(...args)` as a script of its own, and gives its exit status and output once it has ended by itself. */
export function runScript(body, { args = [], env, flags = [] } = {}) {
  const argv = [...flags, fixture('script'), String(body), JSON.stringify(args)];
  const options = { env: { ...process.env, ...env }, timeout: 2 * PATIENCE, killSignal: 'SIGKILL' };
  return new Promise((resolve) => {
    execFile(process.execPath, argv, options, (error, stdout, stderr) =>
      resolve({ status: error ? (error.signal ?? error.code) : 0, stdout, stderr }),
    );
  });
}

/** Starts `body(...args)` in a process or a worker that no launcher watches, and ends it with the test. */
export function startScript(t, mode, body, args, options = {}) {
  const argv = [String(body), JSON.stringify(args)];
  const runner =
    mode === 'thread'
      ? new Worker(fixture('script'), { argv, ...options })
      : fork(fixture('script'), argv, { execArgv: [], ...options });
  const exited = once(runner, 'exit').then(
    ([code, signal]) => signal ?? code,
    (error) => error,
  );
  const kill = () => {
    if (mode === 'thread') runner.terminate();
    else runner.kill('SIGKILL');
    return exited;
  };
  t.after(kill);
  return { pid: runner.pid, exited, kill };
}

/** A job whose rank 0 is the caller. Each other rank runs `body(comm, ...args)`, and never calls `destroy` for it. */
export async function withPeers(t, { size = 2, mode = 'process', args = [], ...options }, body) {
  const job = { id: createUniqueId(), size, timeout: PATIENCE };
  const script = `async (job, ...args) => (${body})(await init(job), ...args)`;
  const peers = Array.from(
    { length: size },
    (_, rank) => rank > 0 && startScript(t, mode, script, [{ ...job, rank }, ...args], options),
  );
  const [comm] = owned(t, [await init({ ...job, rank: 0 })]);
  return { comm, peers };
}
