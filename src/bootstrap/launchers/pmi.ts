// MPICH's mpiexec, `srun --mpi=pmi2` and others that speak PMI-1 on an inherited socket.
import { CollectiveError } from '../../errors/collective-error.js';
import { type Launcher, seatOf } from './launcher.js';
import { overPrivateChannel } from './private-channel.js';
import { onOneNode } from './slurm.js';

export const pmi: Launcher = {
  name: 'pmi',
  detect: () => Boolean(process.env.PMI_FD || process.env.PMI_PORT),
  job() {
    const { PMI_FD: fd, MPI_LOCALNRANKS: localSize, PMI_JOBID: slurmStep } = process.env;
    if (!fd) {
      const message = "PMI_PORT is set, but tsccl speaks PMI only on PMI_FD; leave out mpiexec's `-pmi-port`";
      throw new CollectiveError('InvalidUsage', message);
    }
    const seat = seatOf('PMI_RANK', 'PMI_SIZE');
    const bySrun = !localSize && Boolean(slurmStep && process.env.SLURM_PROCID);
    const oneMachine = bySrun ? onOneNode() : Number(localSize) === seat.size;
    const id = overPrivateChannel(seat, oneMachine, async (text) => {
      const { broadcastByPmi, inheritedSocket } = await import('./pmi-client.js');
      return broadcastByPmi(inheritedSocket(fd), text);
    });
    return { ...seat, launcher: `${bySrun ? 'srun' : 'mpiexec'} (PMI)`, id };
  },
};
