// torchrun, and anything else that sets PyTorch's RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
import { isPort } from '../../config/network.js';
import { invalid } from '../../errors/invalid.js';
import { routeTo } from '../route.js';
import { derivedId } from '../unique-id.js';
import { amongOneUser, type Launcher, meetAt, remembered, required, requireSecret, seatOf } from './launcher.js';

export const torchrun: Launcher = {
  name: 'torchrun',
  detect() {
    const { RANK: rank, WORLD_SIZE: size, TORCHELASTIC_RUN_ID: run } = process.env;
    return Boolean(run || (rank && Number(size) > 1));
  },
  job(settings) {
    const { env } = process;
    const seat = seatOf('RANK', 'WORLD_SIZE');
    const master = { host: required('MASTER_ADDR').replace(/^\[(.*)\]$/, '$1'), port: Number(required('MASTER_PORT')) };
    if (!isPort(master.port)) throw invalid('MASTER_PORT', 'a port', env.MASTER_PORT);
    const run = `torchrun ${env.TORCHELASTIC_RUN_ID} ${master.port}`;
    const job = { ...seat, launcher: 'torchrun' };
    if (Number(env.LOCAL_WORLD_SIZE) === seat.size) return { ...job, id: amongOneUser(seat, run) };
    if (settings.commId || env.TORCHELASTIC_USE_AGENT_STORE !== 'True') {
      return { ...job, id: meetAt(routeTo(settings.commId ?? master), seat, settings, run) };
    }

    // The agent's store holds the master's port. Anybody can read it, so it gets only the route.
    const id = derivedId(requireSecret(settings), run);
    const introduce = remembered(run, async (surroundings, signal) => {
      const { postRoute, readRoute } = await import('./torch-store.js');
      // Nodes may count restarts differently, so each run writes over one key.
      const key = `/tsccl/${run}`;
      if (seat.rank > 0) return { ...id, lookUp: (signal) => readRoute(master, key, signal) };
      const route = await (await import('../entrance.js')).openForGood({ id, size: seat.size }, surroundings);
      await postRoute(master, key, route, signal);
      return { ...id, route };
    });
    return { ...job, id: introduce };
  },
};
