import { readMeetingSettings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { kubernetes } from './launchers/kubernetes.js';
import { pmi } from './launchers/pmi.js';
import { openMpi, pmix } from './launchers/pmix.js';
import { slurm } from './launchers/slurm.js';
import { torchrun } from './launchers/torchrun.js';
import { ownJob } from './launchers/tsccl.js';
import { checkSeat, type Job } from './seat.js';
import { parseUniqueId } from './unique-id.js';

/** Innermost first: one of these often runs inside a later one, whose variables then describe it and not the rank. */
const LAUNCHERS = [torchrun, openMpi, pmi, pmix, slurm, kubernetes];

/** Variables that tell of several ranks when they are above these values. */
const SIGNS = {
  TSCCL_SIZE: 1,
  WORLD_SIZE: 1,
  OMPI_COMM_WORLD_SIZE: 1,
  PMI_SIZE: 1,
  SLURM_STEP_NUM_TASKS: 1,
  OMPI_COMM_WORLD_RANK: 0,
  PMI_RANK: 0,
  SLURM_PROCID: 0,
};

export function checkJob(id: unknown, rank: unknown, size: unknown): Job {
  return { id: parseUniqueId(id, 'id'), ...checkSeat(rank, size, 'rank', 'size') };
}

/** The job that a launcher started this thread in, if any. */
export function findJob(): Job | undefined {
  const { env } = process;
  const settings = readMeetingSettings();
  // Whatever was chosen for this process, the ranks that it starts are its own.
  if (env.TSCCL_ID || env.TSCCL_RANK) return ownJob(settings);
  const chosen = settings.launcher;
  if (chosen === 'none') return undefined;

  const launcher = LAUNCHERS.find(({ name, detect }) => (chosen === 'auto' || chosen === name) && detect());
  const job = launcher?.job(settings);
  // A lone task of srun is how one gets a shell on a node, to start ranks from.
  if (job) return job.size === 1 && job.launcher?.startsWith('srun') ? undefined : job;
  if (chosen !== 'auto') {
    const message = `TSCCL_LAUNCHER is ${chosen}, but that launcher's variables are not set; unset it, or use that launcher`;
    throw new CollectiveError('InvalidUsage', message);
  }
  // Going on as a world of one would make each of those ranks look like the whole job.
  const [sign] = Object.entries(SIGNS).find(([name, most]) => Number(env[name]) > most) ?? [];
  if (!sign) return undefined;
  throw new CollectiveError(
    'InvalidUsage',
    `${sign} announces several ranks, but its launcher's other variables are missing. Pass them on, ` +
      'or give init() an `id`, `rank` and `size`, or set TSCCL_LAUNCHER=none to run alone',
  );
}
