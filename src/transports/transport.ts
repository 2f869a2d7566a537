import type { Settings } from '../config/settings.js';
import { Subsystem } from '../log/logger.js';
import { views } from '../memory/window.js';
import type { Fabric } from './fabric.js';
import { Link } from './layout.js';
import type { Neighbour } from './neighbour.js';
import { net } from './net.js';

const { f64 } = views;

export type TransportName = 'P2P' | 'SHM' | 'NET';

/** What a rank tells its peers before they choose a transport. */
export type Offer = Pick<Settings, 'p2p' | 'shm'>;

/** One rank's end of its links to one peer. */
export interface Connector {
  readonly fabric: Fabric;
  readonly peer: number;
  /** The link's record on each channel. */
  readonly links: readonly number[];
}

/** A way to reach a peer. Every stage is local; a socket is dialled later, by the rank that first has something to send. */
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

function neighbourOf({ fabric, peer }: Connector): Neighbour {
  return fabric.neighbours[peer] as Neighbour;
}

/** Data passes through the sender's staging slots. */
export const shm: Transport = {
  name: 'SHM',
  label: 'SHM/direct',
  subsystem: Subsystem.SHM,
  canConnect: (mine, theirs) => mine.shm && theirs.shm,
  setup: (connector) => void neighbourOf(connector).retain(),
  connect(connector) {
    const { fabric, links } = connector;
    const { region } = fabric;
    const [rank, peer] = [fabric.rank, connector.peer].map((member) => fabric.seatOf(member));
    for (const [channel, link] of links.entries()) {
      f64[link + Link.Out] = region.control + region.geometry.ring(channel, rank, peer);
      f64[link + Link.In] = region.control + region.geometry.ring(channel, peer, rank);
      f64[link + Link.MailboxBytes] = region.geometry.mailboxBytes;
      f64[link + Link.Neighbour] = neighbourOf(connector).record;
    }
  },
  free: (connector) => neighbourOf(connector).release(),
};

/** The peer reads and writes `comm.alloc` arrays where they lie. Other arrays are staged, as with SHM. */
const p2p: Transport = {
  ...shm,
  name: 'P2P',
  label: 'P2P/IPC',
  subsystem: Subsystem.P2P,
  canConnect: (mine, theirs) => mine.p2p && theirs.p2p,
  setup(connector) {
    neighbourOf(connector).mapHeap(connector.fabric.region.geometry.local - 1);
    shm.setup(connector);
  },
  connect(connector) {
    shm.connect(connector);
    for (const link of connector.links) f64[link + Link.Direct] = 1;
  },
};

/** The first transport that two ranks which share memory both allow. */
export function chooseTransport(mine: Offer, theirs: Offer): Transport {
  return [p2p, shm].find((transport) => transport.canConnect(mine, theirs)) ?? net;
}

export function mayShareMemory(mine: Offer, theirs: Offer): boolean {
  return chooseTransport(mine, theirs) !== net;
}
