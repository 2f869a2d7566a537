import { checkJob, findJob } from '../bootstrap/job.js';
import { type Joined, join, joinInThread } from '../bootstrap/join.js';
import { awaitInvitation, isReplacement, replacingJob } from '../bootstrap/lobby.js';
import { checkSize, type Job } from '../bootstrap/seat.js';
import { createUniqueId, type JobId } from '../bootstrap/unique-id.js';
import { type DeviceChoice, parseDevice } from '../config/options.js';
import { type Config, onDevice, resolveSettings, type Settings } from '../config/settings.js';
import { loadAheadInWorker, startProgressThreadSoon } from '../engine/driver.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { mayShareMemory } from '../transports/transport.js';
import { enter } from './admission.js';
import { checkSignal } from './arguments.js';
import { Communicator } from './communicator.js';
import { childOf } from './split.js';

export interface InitOptions extends Config {
  /** With `rank` and `size`, joins a job that no launcher started. One rank makes it with `createUniqueId()`. */
  id?: string;
  rank?: number;
  size?: number;
  /** Stops waiting for the other ranks. */
  signal?: AbortSignal;
}

/** Each rank's records grow as the square of their number, and here they all share one window. */
const MAX_RANKS_IN_THREAD = 128;

function first(origin: string, joined: Joined, settings: Settings): Communicator {
  return new Communicator(origin, childOf(joined, settings));
}

/** The ranks of a launcher's job always meet in one place, so this thread's calls take turns there. */
let launchedInits: Promise<unknown> = Promise.resolve();

async function joinJob(
  job: Job,
  settings: Settings,
  signal?: AbortSignal,
  vacated?: Promise<unknown>,
): Promise<Communicator> {
  const warn = (message: string) => settings.log.alert(message);
  const limits = { timeout: settings.initTimeout, since: performance.now(), signal, warn };
  const ready = Promise.all([vacated, loadAheadInWorker()]);
  const communicator = first('ncclCommInitRank', await enter(job, settings, limits, ready), settings);
  startProgressThreadSoon();
  return communicator.withDevice(communicator.parentRanks.some((former) => former !== null));
}

/**
 * Joins the job that a launcher started; with no launcher, a world of one. Each call makes a new communicator.
 * @example
 * await using comm = await init();
 */
export async function init(options: InitOptions = {}): Promise<Communicator> {
  if (typeof options === 'string') {
    // Most likely an id, which no message may show.
    throw new CollectiveError('InvalidArgument', '`config` must be an object such as { id, rank, size }, not a string');
  }
  if (typeof options !== 'object' || options === null) throw invalid('config', 'an object', options);
  const { id, rank, size, signal, ...config } = options;
  const explicit = id !== undefined || rank !== undefined || size !== undefined;
  const job = explicit ? checkJob(id, rank, size) : findJob();
  checkSignal(signal);
  const settings = resolveSettings(config);
  if (!explicit && isReplacement()) {
    // The survivors may be in no hurry, and the launcher ends a replacement that they never ask for.
    return awaitInvitation(
      replacingJob() as JobId,
      { timeout: config.timeout ?? Infinity, signal },
      (seat, withdrawn) => joinJob(checkJob(seat.id, seat.rank, seat.size), settings, withdrawn),
    );
  }
  if (!job || job.size === 1) {
    await loadAheadInWorker();
    return first('ncclCommInitRank', (await joinInThread(1, settings))[0], settings).withDevice();
  }
  if (explicit) return joinJob(job, settings, signal);

  const joining = joinJob(job, settings, signal, launchedInits);
  launchedInits = Promise.allSettled([launchedInits, joining]).then(() => {});
  return joining;
}

async function joinOverSockets(size: number, settings: Settings): Promise<Joined[]> {
  const id = createUniqueId();
  const limits = { timeout: settings.initTimeout };
  return Promise.all(Array.from({ length: size }, (_, rank) => join(checkJob(id, rank, size), settings, limits)));
}

/**
 * Makes every rank of a new job in this thread.
 * @param ranks How many, or the device of each. Several may share one.
 * @example
 * const comms = await initAll(4);
 * await Promise.all(comms.map((comm) => comm.allReduce(comm.rank)));
 */
export async function initAll(ranks: number | readonly DeviceChoice[], config?: Config): Promise<Communicator[]> {
  const devices = Array.isArray(ranks)
    ? Array.from(ranks, (device, rank) => parseDevice(device, `devices[${rank}]`))
    : undefined;
  const size = checkSize(devices?.length ?? ranks, devices ? 'devices.length' : 'size', MAX_RANKS_IN_THREAD);
  const settings = resolveSettings(config);
  await loadAheadInWorker();
  const joined =
    size === 1 || mayShareMemory(settings, settings)
      ? await joinInThread(size, settings)
      : await joinOverSockets(size, settings);
  const communicators: Communicator[] = [];
  // Holding every endpoint meanwhile frees them all if one communicator cannot be made.
  for (const { endpoint } of joined) endpoint.retain();
  try {
    for (const [rank, member] of joined.entries()) {
      communicators.push(first('ncclCommInitAll', member, devices ? onDevice(settings, devices[rank]) : settings));
    }
    return await Promise.all(communicators.map((communicator) => communicator.withDevice()));
  } catch (error) {
    for (const communicator of communicators) communicator.abort(error);
    throw error;
  } finally {
    for (const { endpoint } of joined) endpoint.release();
  }
}
