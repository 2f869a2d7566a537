// Ranks that talk over sockets on loopback, and ways to look at those sockets.
import koffi from 'koffi';
import { createUniqueId, init } from 'tsccl';
import { openContexts } from '../../dist/communicator/context.js';
import { views } from '../../dist/memory/window.js';
import { changeEnv } from '../../dist/test/environment.js';
import { PATIENCE } from './kit.js';
import { owned } from './ranks.js';

/** With these, every rank is a node of its own. */
export const NET = { NCCL_P2P_DISABLE: '1', NCCL_SHM_DISABLE: '1' };

/** Ranks in this thread, on the nodes that `placement` lists for each. */
export async function placedRanks(t, placement, { config, env } = {}) {
  const job = { id: createUniqueId(), size: placement.length, timeout: PATIENCE, ...config };
  const joining = [...placement].map((node, rank) => {
    const restore = changeEnv({ ...env, NCCL_HOSTID: `node${node}` });
    const comm = init({ ...job, rank });
    restore();
    return comm;
  });
  return owned(t, await Promise.all(joining));
}

function fabricOf(comm) {
  return [...openContexts].find(({ settings, rank }) => settings.config === comm.config && rank === comm.rank).fabric;
}

/** The descriptors of a communicator's sockets to a peer, for each channel and then for messages; -1 if there is none. */
export function socketsOf(comm, peer) {
  const fabric = fabricOf(comm);
  const words = Array.from({ length: comm.channels + 1 }, (_, channel) => fabric.remote.socketWord(channel, peer));
  return words.map((word) => Math.max(Atomics.load(views.i32, word / 4), 0) - 1);
}

const getsockopt = koffi.load(null).func('int getsockopt(int, int, int, void *, void *)');

export function socketOption(fd, level, name, value = new Int32Array(1)) {
  if (getsockopt(fd, level, name, value, Int32Array.of(value.byteLength)) !== 0) throw new Error('getsockopt failed');
  return value;
}

/** From the socket's tcp_info. */
export function bytesReceived(fd) {
  return Number(socketOption(fd, 6, 11, new BigUint64Array(17))[16]);
}
