import { cpus, hostname } from 'node:os';
import type { Communicator } from '../../index.js';
import { deviceRanks, type Subject } from './devices.js';
import { openHtml } from './html.js';
import { openJson } from './json.js';
import type { Options } from './options.js';
import { withProgress } from './progress.js';
import type { Member, Outcome, Report } from './results.js';
import { Sweep } from './sweep.js';
import { openTable } from './table.js';

/** `NCCL_TESTS_MIN_BW` is met by this share of it. */
const TOLERANCE = 0.9;

function groupOf(rank: number, { split }: Options): number {
  if (!split) return 0;
  const { operator, operand } = split;
  const groups = { '&': rank & operand, '|': rank | operand, '%': rank % operand, '/': Math.floor(rank / operand) };
  return groups[operator];
}

function describe(rank: number, { comm, device }: Subject, group: number): Member {
  const transports = [
    ...new Set(comm.peers.filter((_, rank) => rank !== comm.rank).map((peer) => `${peer.transport}`)),
  ];
  const { pid } = process;
  return {
    rank,
    group,
    pid,
    hostname: hostname(),
    device: device?.index ?? 'cpu',
    device_info: device?.name ?? cpus()[0].model,
    transports,
  };
}

function openReports(options: Options, members: Member[], sweep: Sweep): Report[] {
  const files = options.jsonFile === undefined ? [] : [openJson(options.jsonFile, options, members)];
  if (options.htmlFile !== undefined) files.push(openHtml(options.htmlFile, options, members));
  const table = openTable(options, members);
  return [...files, options.onTerminal ? withProgress(table, sweep.length) : table];
}

/** One rank's part in a run, in which rank 0 reports. Resolves with whether the run passed, on every rank. */
export default async function runRank(world: Communicator, options: Options): Promise<boolean> {
  const initialMemory = process.memoryUsage.rss();
  const group = groupOf(world.rank, options);
  const subjects =
    options.gpus > 0
      ? await deviceRanks(world, group, options)
      : [{ comm: (options.split && (await world.split({ color: group }))) ?? world }];
  const sweep = new Sweep(world, subjects, options);
  const own = subjects.map((subject, index) => describe(world.rank * subjects.length + index, subject, group));
  const members = world.gatherValueSync(own)?.flat();
  const reports = members ? openReports(options, members, sweep) : [];

  let wrong = 0;
  let cells = 0;
  let bandwidths = 0;
  const end = (rest: Pick<Outcome, 'memory' | 'errors'>) => {
    const { minBandwidth } = options;
    const bandwidth = bandwidths / cells || 0;
    const okay = minBandwidth === undefined ? ('unchecked' as const) : bandwidth >= minBandwidth * TOLERANCE;
    const out_of_bounds = { count: wrong, okay: wrong === 0 };
    for (const report of reports) report.end({ out_of_bounds, average_bus_bandwidth: { bandwidth, okay }, ...rest });
    return wrong === 0 && okay !== false;
  };

  try {
    for await (const row of sweep.rows()) {
      for (const report of reports) report.row(row);
      for (const { nwrong, bus_bw } of [row.out_of_place, row.in_place]) {
        wrong += nwrong ?? 0;
        bandwidths += bus_bw;
        cells++;
      }
    }
  } catch (error) {
    end({ errors: [(error as Error).message] });
    throw error;
  }

  const [initial, peak] = world.allReduceSync([initialMemory, process.resourceUsage().maxRSS * 1024], { op: 'max' });
  // The others wait for rank 0's verdict: if one left first with a failure, its launcher would cut the footer off.
  const passed = world.broadcastValueSync(end({ memory: options.memory ? { initial, peak } : undefined, errors: [] }));
  await Promise.all(subjects.map(({ comm }) => comm !== world && comm.destroy()));
  return passed;
}
