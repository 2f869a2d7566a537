// Brings a job's ranks from knowing an id to sharing memory.
import { randomInt, randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { checkAgreement, type Settings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks } from '../errors/ranks.js';
import { usableCores } from '../os/cores.js';
import { DescriptorBox } from '../os/descriptor-box.js';
import { close } from '../os/libc.js';
import { Neighbour } from '../transports/neighbour.js';
import { createCommonsFile } from '../transports/region.js';
import type { Offer } from '../transports/transport.js';
import { Endpoint, type Place } from './endpoint.js';
import type { Job } from './job.js';
import { type Limits, Rendezvous } from './rendezvous.js';

/** Changes whenever ranks of two releases could not share memory. */
const PROTOCOL_VERSION = '1';

/** What ranks compare before they make a communicator. */
export interface Terms extends Offer {
  readonly agreed: Record<string, string>;
}

function termsOf({ p2p, shm, agreed }: Settings): Terms {
  return { p2p, shm, agreed: { 'the protocol version of tsccl': PROTOCOL_VERSION, ...agreed } };
}

export interface Joined {
  readonly endpoint: Endpoint;
  readonly terms: readonly Terms[];
}

function placeOf({ hostId }: Settings): Place {
  return { host: hostname(), pid: process.pid, hostId, cores: usableCores() };
}

/** Every rank of a new job, in this thread. */
export function joinInThread(size: number, settings: Settings): Joined[] {
  const commons = { id: randomInt(2 ** 48 - 1), fd: createCommonsFile(), users: 0 };
  const each = <T>(make: (rank: number) => T) => Array.from({ length: size }, (_, rank) => make(rank));
  const places = new Array(size).fill(placeOf(settings));
  const terms = each(() => termsOf(settings));
  const neighbours = () => each(() => Neighbour.self.retain());
  return each((rank) => ({ endpoint: new Endpoint(rank, places, neighbours(), commons), terms }));
}

/** Meets the other ranks, and hands them this thread's heap and bell. Rank 0 adds the job's file. */
export async function join(job: Job, settings: Settings, limits: Limits, ready?: Promise<unknown>): Promise<Joined> {
  const card = {
    place: placeOf(settings),
    terms: termsOf(settings),
    thread: Neighbour.self.id,
    commons: randomInt(2 ** 48 - 1),
    box: `tsccl-${randomUUID()}`,
  };
  const rendezvous = await Rendezvous.join(job, limits, ready, settings);
  const loose = new Set<number>();
  const neighbours: Neighbour[] = [];
  let box: DescriptorBox | undefined;
  try {
    box = new DescriptorBox(card.box);
    const cards = await rendezvous.allGather(card, limits);
    const terms = cards.map((other) => other.terms);
    checkAgreement(terms.map(({ agreed }) => agreed));

    const extra = job.rank === 0 ? [createCommonsFile()] : [];
    for (const fd of extra) loose.add(fd);
    const descriptors = [...Neighbour.self.descriptors, ...extra];
    const refused = [...cards.keys()].filter((peer) => !DescriptorBox.deliver(cards[peer].box, job.rank, descriptors));
    await rendezvous.allGather(null, limits);
    if (refused.length > 0) throw cannotShare(job.rank, refused);

    const received: number[][] = [];
    for (const { sender, descriptors } of box.collect()) {
      received[sender] = descriptors;
      for (const fd of descriptors) loose.add(fd);
    }
    for (const [peer, { thread }] of cards.entries()) {
      if (received[peer]?.length !== (peer === 0 ? 3 : 2)) throw cannotShare(job.rank, [peer]);
      for (const fd of received[peer].slice(0, 2)) loose.delete(fd);
      neighbours.push(Neighbour.adopt(thread, received[peer]));
    }
    await rendezvous.allGather(null, limits);

    const commons = { id: cards[0].commons, fd: received[0][2], users: 0 };
    loose.delete(commons.fd);
    const places = cards.map(({ place }) => place);
    return { endpoint: new Endpoint(job.rank, places, neighbours, commons), terms };
  } catch (error) {
    for (const neighbour of neighbours) neighbour.release();
    rendezvous.close(error as CollectiveError);
    throw error;
  } finally {
    for (const fd of loose) close(fd);
    box?.close();
    rendezvous.close();
  }
}

function cannotShare(rank: number, peers: number[]): CollectiveError {
  return new CollectiveError(
    'SystemError',
    `Rank ${rank} cannot share memory with ${formatRanks(peers)}: run every rank as one user, and check \`ulimit -n\``,
    { ranks: peers },
  );
}
