// A setup is `{ config, env }`: what a communicator is made with.
import { initAll } from 'tsccl';
import { changeEnv } from '../../dist/test/environment.js';

/** A call that hangs fails its test, instead of holding up the suite. */
const TIMEOUT = 20_000;

/** Calls `make(config)` with a setup's variables set. */
export async function open({ config, env = {} }, make) {
  const restore = changeEnv(env);
  try {
    return await make({ timeout: TIMEOUT, ...config });
  } finally {
    restore();
  }
}

/** Runs `body` on so many ranks in this thread. A rank that fails never keeps the others waiting. */
export async function withRanks(size, setup, body) {
  const comms = await open(setup, (config) => initAll(size, config));
  try {
    const result = await body(comms);
    await Promise.all(comms.map((comm) => comm.destroy()));
    return result;
  } catch (error) {
    for (const comm of comms) comm.abort(error);
    throw error;
  }
}
