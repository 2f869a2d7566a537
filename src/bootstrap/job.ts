import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { type JobId, MAX_LOCAL_RANKS, parseUniqueId } from './unique-id.js';

/** One rank's place in a job. */
export interface Job {
  readonly id: JobId;
  readonly rank: number;
  readonly size: number;
}

/** Variables by which other launchers announce the number of ranks. */
const FOREIGN_SIZES = ['WORLD_SIZE', 'OMPI_COMM_WORLD_SIZE', 'PMI_SIZE', 'SLURM_STEP_NUM_TASKS'];

export function checkSize(size: unknown, name: string, most = MAX_LOCAL_RANKS): number {
  if (Number.isInteger(size) && (size as number) >= 1 && (size as number) <= most) return size as number;
  throw invalid(name, `a whole number of ranks from 1 to ${most}`, size);
}

export function checkJob(id: unknown, rank: unknown, size: unknown, names = ['id', 'rank', 'size']): Job {
  const job = { id: parseUniqueId(id, names[0]), rank: rank as number, size: checkSize(size, names[2]) };
  if (Number.isInteger(rank) && job.rank >= 0 && job.rank < job.size) return job;
  throw invalid(names[1], `a rank from 0 to ${job.size - 1}`, rank);
}

function wholeNumber(text: string | undefined): unknown {
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : text;
}

/** The job that a launcher started this thread in, if any. */
export function findJob(): Job | undefined {
  const { TSCCL_ID: id, TSCCL_RANK: rank, TSCCL_SIZE: size } = process.env;
  if (id || rank || size) {
    return checkJob(id, wholeNumber(rank), wholeNumber(size), ['TSCCL_ID', 'TSCCL_RANK', 'TSCCL_SIZE']);
  }
  // Going on as a world of one would make each of those ranks look like the whole job.
  const foreign = FOREIGN_SIZES.find((name) => Number(process.env[name]) > 1);
  if (!foreign) return undefined;
  throw new CollectiveError(
    'InvalidUsage',
    `${foreign} announces several ranks, but tsccl cannot join that launcher's jobs. ` +
      'Start them with `tsccl run`, or pass `id`, `rank` and `size` to init()',
  );
}
