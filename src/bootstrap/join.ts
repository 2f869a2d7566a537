// Brings a job's ranks from knowing an id to sharing memory within each node, and a network between nodes.

import { randomInt } from 'node:crypto';
import { checkAgreement, type Settings } from '../config/settings.js';
import type { CollectiveError } from '../errors/collective-error.js';
import { traceAlone, traceTogether } from '../trace/opening.js';
import { Neighbour } from '../transports/neighbour.js';
import { createCommonsFile } from '../transports/region.js';
import type { Offer } from '../transports/transport.js';
import { Endpoint } from './endpoint.js';
import { placeOf } from './place.js';
import { type Limits, Rendezvous } from './rendezvous.js';
import type { Job } from './seat.js';
import { type Shared, Sharing } from './sharing.js';
import { type Listing, Spanning } from './spanning.js';

/** Changes whenever ranks of two releases could not work together. */
const PROTOCOL_VERSION = '2';

/** What ranks compare before they make a communicator. */
interface Terms extends Offer {
  readonly agreed: Record<string, string>;
  /** It keeps its rank from a communicator that is growing. */
  readonly grows?: boolean;
}

function termsOf({ p2p, shm, agreed }: Settings): Terms {
  return { p2p, shm, agreed: { 'the protocol version of tsccl': PROTOCOL_VERSION, ...agreed } };
}

export interface Joined {
  readonly endpoint: Endpoint;
  readonly terms: readonly Terms[];
}

function newToken(): number {
  return randomInt(2 ** 48 - 1);
}

/** Every rank of a new job, in this thread and sharing memory. */
export async function joinInThread(size: number, settings: Settings): Promise<Joined[]> {
  const trace = await traceAlone(settings, size);
  const commons = { id: newToken(), fd: createCommonsFile(), users: 0 };
  const each = <T>(make: (rank: number) => T) => Array.from({ length: size }, (_, rank) => make(rank));
  const job = { id: commons.id, places: new Array(size).fill(placeOf(settings)), nodes: [each((rank) => rank)] };
  const terms = each(() => termsOf(settings));
  const neighbours = () => each(() => Neighbour.self.retain());
  const endpoints = each((rank) => new Endpoint({ ...job, rank, neighbours: neighbours(), commons }));
  for (const endpoint of endpoints) endpoint.trace = trace;
  return endpoints.map((endpoint) => ({ endpoint, terms }));
}

/** @param backOut Called if the last exchange fails, which it may not have done on every rank. */
export async function join(
  job: Job,
  settings: Settings,
  limits: Limits,
  ready?: Promise<unknown>,
  backOut?: (joined: Joined) => void,
): Promise<Joined> {
  const { rank } = job;
  const card = { place: placeOf(settings), terms: { ...termsOf(settings), grows: job.grows }, token: newToken() };
  const rendezvous = await Rendezvous.join(job, limits, ready, settings);
  const allGather = <T>(value: T) => rendezvous.allGather(value, limits);
  const within = <T>(step: Promise<T>) => rendezvous.within(limits, step);
  let sharing: Sharing | undefined;
  let shared: Shared | undefined;
  let spanning: Spanning | undefined;
  let endpoint: Endpoint | undefined;
  try {
    sharing = new Sharing(rank, card);
    const cards = await allGather(card);
    const terms = cards.map((other) => other.terms);
    checkAgreement(terms.map(({ agreed }) => agreed));

    shared = sharing.divide(await allGather(sharing.offer(cards)), settings.log);
    if (shared.nodes.length > 1) spanning = new Spanning(rank, cards, settings, rendezvous);
    const listings = await allGather(spanning ? await within(spanning.listen()) : null);
    const commons = { id: cards[shared.node[0]].token, fd: sharing.adopt(shared), users: 0 };
    const speeds = listings.flatMap((listing) => listing?.speed ?? []);
    const linkSpeed = speeds.length > 0 ? Math.min(...speeds) : undefined;
    const places = cards.map(({ place }) => place);
    endpoint = new Endpoint({
      ...shared,
      id: cards[0].token,
      rank,
      places,
      commons,
      network: spanning?.network,
      linkSpeed,
    });

    const contacts = spanning && (await within(spanning.connect(listings as Listing[], allGather)));
    const network = contacts && { contacts, addresses: (listings[rank] as Listing).addresses };
    const secret = `${rendezvous.secret} ${endpoint.id}`;
    endpoint.trace = await traceTogether(settings, { rank, secret, network, allGather, within });
    const joined = { endpoint, terms };
    await allGather(null).catch((error) => {
      // This hold leaves the closing to the code below.
      joined.endpoint.retain();
      backOut?.(joined);
      throw error;
    });
    return joined;
  } catch (error) {
    rendezvous.close(error as CollectiveError);
    if (endpoint) endpoint.close();
    else {
      for (const neighbour of shared?.neighbours ?? []) neighbour?.release();
      spanning?.network.close();
    }
    throw error;
  } finally {
    sharing?.close();
    rendezvous.close();
  }
}
