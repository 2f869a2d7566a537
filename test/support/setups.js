// A setup is `{ config, env, hosts }`: what a communicator is made with. The ranks take `hosts`, if any, in rotation.
import { createUniqueId, init, initAll } from 'tsccl';
import { changeEnv } from '../../dist/test/environment.js';

/** A call that hangs fails its test, instead of holding up the suite. */
const TIMEOUT = 20_000;

const hostOf = (hosts, rank) => ({ NCCL_HOSTID: hosts && `host${hosts[rank % hosts.length]}` });

/** Calls `make(config)` with a setup's variables set as they are for `rank`. */
export async function open({ config, env = {}, hosts }, make, rank = 0) {
  const restore = changeEnv({ ...env, ...hostOf(hosts, rank) });
  try {
    return await make({ timeout: TIMEOUT, ...config });
  } finally {
    restore();
  }
}

function initOnHosts(size, hosts, config) {
  const id = createUniqueId();
  const join = (_, rank) => {
    Object.assign(process.env, hostOf(hosts, rank));
    return init({ id, rank, size, ...config });
  };
  return Promise.all(Array.from({ length: size }, join));
}

/** Runs `body` on so many ranks in this thread. A rank that fails never keeps the others waiting. */
export async function withRanks(size, setup, body) {
  const { hosts } = setup;
  const comms = await open(setup, (config) => (hosts ? initOnHosts(size, hosts, config) : initAll(size, config)));
  try {
    const result = await body(comms);
    await Promise.all(comms.map((comm) => comm.destroy()));
    return result;
  } catch (error) {
    for (const comm of comms) comm.abort(error);
    throw error;
  }
}
