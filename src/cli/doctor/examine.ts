import { findJob } from '../../bootstrap/job.js';
import type { Job } from '../../bootstrap/seat.js';
import { CollectiveError } from '../../errors/collective-error.js';
import { formatRanks, groupRanks } from '../../errors/ranks.js';
import { init } from '../../index.js';
import { error, type Finding, ok } from './finding.js';
import { crowding, differences, pairs } from './job.js';
import { cores, gpus, interfaces, limits, settings } from './machine.js';
import { transports } from './transports.js';

/** The library's errors end with what to do. */
function failureOf(topic: string, cause: unknown): Finding {
  if (!(cause instanceof CollectiveError)) throw cause;
  return error(topic, cause.message, 'Do as that says, and run this again');
}

async function attempt(topic: string, check: () => Finding[] | Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await check();
  } catch (cause) {
    return [failureOf(topic, cause)];
  }
}

async function examineMachine(): Promise<Finding[]> {
  const findings = [];
  for (const [topic, check] of Object.entries({
    Cores: cores,
    Limits: limits,
    Settings: settings,
    Network: interfaces,
  })) {
    findings.push(...(await attempt(topic, check)));
  }
  return findings;
}

/** Gives nothing on the ranks that are not to report. */
async function examineJob({ launcher = 'tsccl' }: Job, own: Finding[]): Promise<Finding[] | undefined> {
  const comm = await init();
  // Ranks that share a device would only get in each other's way.
  const everyones = await comm.gatherValue([...own, ...(comm.localRank === 0 ? await attempt('GPU', gpus) : [])]);
  const together = [...(await crowding(comm)), ...(await differences(comm)), ...(await pairs(comm))];
  await comm.destroy();
  if (!everyones) return undefined;

  const holders = new Map<string, number[]>();
  for (const [rank, findings] of everyones.entries()) {
    for (const key of findings.map((finding) => JSON.stringify(finding)))
      holders.set(key, [...(holders.get(key) ?? []), rank]);
  }
  const hosts = groupRanks(comm.peers.map(({ host }) => host)).length;
  return [
    ok('Launcher', `${launcher} started ${comm.size} ranks on ${hosts} hosts, which form ${comm.nodeCount} nodes`),
    ...[...holders].map(([key, ranks]): Finding => {
      const finding = JSON.parse(key);
      return ranks.length === comm.size ? finding : { ...finding, text: `On ${formatRanks(ranks)}: ${finding.text}` };
    }),
    ...together,
  ];
}

export async function examine(): Promise<Finding[] | undefined> {
  const own = await examineMachine();
  let job: Job | undefined;
  const launcher = await attempt('Launcher', () => {
    job = findJob();
    return [
      ok('Launcher', 'None: init() makes a world of one. Start ranks with `tsccl run`, mpirun, srun or torchrun'),
    ];
  });
  if (!job) {
    // A malformed setting would fail everything that starts ranks, for the same reason.
    const usable = !own.some(({ level }) => level === 'error');
    return [...own, ...launcher, ...(usable ? [...(await transports()), ...(await attempt('GPU', gpus))] : [])];
  }
  try {
    return await examineJob(job, own);
  } catch (cause) {
    // If the ranks cannot meet, each says what it knows; but one account of a disagreement is enough.
    if (job.rank > 0 && (cause as CollectiveError).code === 'Mismatch') return undefined;
    return [...own, failureOf('Job', cause)];
  }
}
