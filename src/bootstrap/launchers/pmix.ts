// Open MPI's mpirun, `srun --mpi=pmix` and others that run a PMIx server on each node.
import type { Job, Seat } from '../seat.js';
import { type Launcher, required, seatOf } from './launcher.js';
import { overPrivateChannel } from './private-channel.js';
import { onOneNode } from './slurm.js';

function jobOf(launcher: string, seat: Seat, oneMachine: boolean): Job {
  if (seat.size > 1) required('PMIX_NAMESPACE');
  const broadcast = async (text?: string) => (await import('../../os/pmix.js')).broadcastByPmix(text);
  return { ...seat, launcher: `${launcher} (PMIx)`, id: overPrivateChannel(seat, oneMachine, broadcast) };
}

export const openMpi: Launcher = {
  name: 'pmix',
  detect: () => Boolean(process.env.OMPI_COMM_WORLD_RANK),
  job() {
    const seat = seatOf('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE');
    return jobOf('mpirun', seat, Number(process.env.OMPI_COMM_WORLD_LOCAL_SIZE) === seat.size);
  },
};

export const pmix: Launcher = {
  name: 'pmix',
  detect: () => Boolean(process.env.PMIX_RANK),
  job() {
    if (process.env.PMIX_NAMESPACE?.startsWith('slurm.')) {
      return jobOf('srun', seatOf('PMIX_RANK', 'SLURM_STEP_NUM_TASKS'), onOneNode());
    }
    return jobOf('a launcher', seatOf('PMIX_RANK', 'TSCCL_SIZE', 'set it to the number of ranks'), false);
  },
};
