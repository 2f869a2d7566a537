// Gives a new communicator its device. The ranks tell each other about theirs, and agree on how data will travel.
import { readlinkSync } from 'node:fs';
import { threadId } from 'node:worker_threads';
import type { Context } from '../communicator/context.js';
import type { DeviceSide } from '../communicator/devices.js';
import { callAsync } from '../communicator/dispatch.js';
import { allGatherValue } from '../communicator/messages.js';
import { Role } from '../communicator/planner.js';
import { Subsystem } from '../log/logger.js';
import { DeviceRank } from './device-rank.js';
import { defaultStream } from './device-stream.js';
import { deviceCount, type Gpu, openGpu, uuidOf } from './gpu.js';
import { Limit } from './kernels/layout.js';
import { type Card, Links } from './links.js';

/** A rank may have to compile the kernel first, whatever `timeout` says. */
const MIN_TIMEOUT = 120_000;

const MAX_SPARE_STREAMS = 24;

type Exchange = <T>(value: T) => Promise<T[]>;

function obstacleTo({ fabric, size }: Context, cards: readonly Card[]): string | undefined {
  if (fabric.nodes.length > 1) return 'The ranks are on several nodes';
  if (size > Limit.Ranks) return `There are more than ${Limit.Ranks} ranks`;
  return cards.every(({ p2p }) => p2p) ? undefined : 'P2P is disabled';
}

function refusalOf(action: () => void): string | undefined {
  try {
    return void action();
  } catch (error) {
    return `Peer access was refused (${(error as Error).message.split('. ')[0]})`;
  }
}

/** The links, or why there can be none. */
async function link(context: Context, gpu: Gpu, cards: readonly Card[], exchange: Exchange): Promise<Links | string> {
  // Every rank has loaded the kernels and allocated before any launches, since both may wait for the device.
  void gpu.kernels;
  const links = new Links(context, gpu, cards);
  let linked = false;
  try {
    const unshared = refusalOf(() => links.export());
    const offers = await exchange(links.offer);
    const refusal = (await exchange(refusalOf(() => links.connect(offers)) ?? unshared)).find(Boolean);
    linked = refusal === undefined;
    return refusal ?? links;
  } finally {
    if (!linked) links.close();
  }
}

export async function attach(context: Context, localRank: number): Promise<DeviceSide> {
  const { settings, endpoint } = context;
  const { config } = settings;
  const choice = config.device;
  const gpu = openGpu(choice === 'local' ? localRank % deviceCount() : choice, 'device');
  // The default stream, one for each rank that a thread may have, and those that sends and receives may need.
  defaultStream(gpu);
  gpu.stockStreams(Math.min(2 * context.size + 2, MAX_SPARE_STREAMS));
  const options = { timeout: Math.max(settings.initTimeout, MIN_TIMEOUT) };
  const exchange: Exchange = (value) => callAsync(context, Role.Collective, allGatherValue, value, options);
  const cards = await exchange<Card>({
    index: gpu.index,
    uuid: uuidOf(gpu.driver, gpu.index),
    multiprocessors: gpu.multiprocessors,
    process: `${readlinkSync('/proc/self/ns/pid')}/${process.pid}`,
    thread: threadId,
    p2p: settings.p2p,
    minBlocks: config.minCTAs,
    maxBlocks: settings.maxBlocks,
    particular: Boolean(config.algorithm || config.protocol || config.minCTAs > 1 || settings.maxBlocks < Infinity),
    region: endpoint.proposeRegion(),
  });

  const links = obstacleTo(context, cards) ?? (await link(context, gpu, cards, exchange));
  const route =
    typeof links === 'string'
      ? `staged through host memory. ${links}, skipping DDA IPC`
      : `P2P/${links.lends ? 'direct pointer' : 'IPC'}, ${links.geometry.channels} channels`;
  settings.log.info(Subsystem.INIT, `comm ${context.handle} device ${gpu.index} (${gpu.name}): ${route}`);
  return new DeviceRank(context, gpu, cards, typeof links === 'string' ? undefined : links);
}
