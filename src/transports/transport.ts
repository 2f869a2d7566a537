import type { Settings } from '../config/settings.js';
import { Subsystem } from '../log/logger.js';
import { views } from '../memory/window.js';
import { Link } from './layout.js';
import type { Neighbour } from './neighbour.js';
import type { Region } from './region.js';

const { f64 } = views;

export type TransportName = 'P2P' | 'SHM';

/** What a rank tells its peers before they choose a transport. */
export type Offer = Pick<Settings, 'p2p' | 'shm'>;

/** One rank's end of its links to one peer. */
export interface Connector {
  readonly region: Region;
  readonly rank: number;
  readonly peer: number;
  readonly neighbour: Neighbour;
  /** The link's record on each channel. */
  readonly links: readonly number[];
}

/** A way to reach a peer. Every stage is local, so connecting at first use needs nothing of the peer. */
export interface Transport {
  readonly name: TransportName;
  /** How the logs name it. */
  readonly label: string;
  readonly subsystem: number;
  canConnect(mine: Offer, theirs: Offer): boolean;
  /** Takes hold of what the connection needs. */
  setup(connector: Connector): void;
  /** Makes the links usable. */
  connect(connector: Connector): void;
  /** Undoes `setup`. */
  free(connector: Connector): void;
}

/** Data passes through the sender's staging slots. */
export const shm: Transport = {
  name: 'SHM',
  label: 'SHM/direct',
  subsystem: Subsystem.SHM,
  canConnect: (mine, theirs) => mine.shm && theirs.shm,
  setup: ({ neighbour }) => void neighbour.retain(),
  connect({ region, rank, peer, neighbour, links }) {
    for (const [channel, link] of links.entries()) {
      f64[link + Link.Out] = region.control + region.geometry.ring(channel, rank, peer);
      f64[link + Link.In] = region.control + region.geometry.ring(channel, peer, rank);
      f64[link + Link.MailboxBytes] = region.geometry.mailboxBytes;
      f64[link + Link.Neighbour] = neighbour.record;
    }
  },
  free: ({ neighbour }) => neighbour.release(),
};

/** The peer reads and writes `comm.alloc` arrays where they lie. Other arrays are staged, as with SHM. */
const p2p: Transport = {
  ...shm,
  name: 'P2P',
  label: 'P2P/IPC',
  subsystem: Subsystem.P2P,
  canConnect: (mine, theirs) => mine.p2p && theirs.p2p,
  setup(connector) {
    connector.neighbour.mapHeap(connector.region.geometry.size - 1);
    shm.setup(connector);
  },
  connect(connector) {
    shm.connect(connector);
    for (const link of connector.links) f64[link + Link.Direct] = 1;
  },
};

/** The first transport that both ranks allow. */
export function chooseTransport(mine: Offer, theirs: Offer): Transport | undefined {
  return [p2p, shm].find((transport) => transport.canConnect(mine, theirs));
}
