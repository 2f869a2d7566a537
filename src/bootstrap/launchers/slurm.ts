// `srun --mpi=none`, which tells a task only its number and the names of the nodes.
import { CollectiveError } from '../../errors/collective-error.js';
import { show } from '../../errors/invalid.js';
import { candidatePorts, routeTo } from '../route.js';
import { amongOneUser, type Launcher, meetAt, required, seatOf } from './launcher.js';

/** Whether srun put every task of the step on one node. */
export const onOneNode = () => process.env.SLURM_STEP_NUM_NODES === '1';

/** The first name in a list such as `rack[1-2]n[007-015,020],login`. */
export function firstHost(list: string): string {
  const [host] = list.replace(/\[(\d+)(?:[,-][\d,-]*)?\]/g, '$1').split(',');
  if (/^[\w.-]+$/.test(host)) return host;
  throw new CollectiveError('InvalidUsage', `SLURM_STEP_NODELIST must be a list of hosts; got ${show(list)}`);
}

function hostOfRank0(): string {
  const { SLURM_PROCID: rank, SLURM_NODEID: node = '0' } = process.env;
  if (rank !== '0' || node === '0') return firstHost(required('SLURM_STEP_NODELIST'));
  const message = "Rank 0 is not on the step's first node; set NCCL_COMM_ID to where it is, or use `srun --mpi=pmi2`";
  throw new CollectiveError('InvalidUsage', message);
}

export const slurm: Launcher = {
  name: 'slurm',
  // A batch script has SLURM_PROCID too, but is no step.
  detect: () => Boolean(process.env.SLURM_STEP_NUM_TASKS && process.env.SLURM_PROCID),
  job(settings) {
    const seat = seatOf('SLURM_PROCID', 'SLURM_STEP_NUM_TASKS');
    const step = `slurm ${required('SLURM_JOB_ID')}.${required('SLURM_STEP_ID')}`;
    if (onOneNode()) return { ...seat, launcher: 'srun', id: amongOneUser(seat, step) };
    const { commId, network } = settings;
    const route = commId ? routeTo(commId) : { addresses: [hostOfRank0()], ports: candidatePorts(step, network) };
    return { ...seat, launcher: 'srun', id: meetAt(route, seat, settings, step) };
  },
};
