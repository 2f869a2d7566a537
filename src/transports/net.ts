import { Subsystem } from '../log/logger.js';
import { reserve, reserveBulk, unmap, views } from '../memory/window.js';
import { PAGE, roundUp } from '../os/pages.js';
import { isInFlight } from '../os/socket.js';
import type { Fabric } from './fabric.js';
import type { Geometry } from './geometry.js';
import { Dial, Frame, Link, Ring, Sock } from './layout.js';
import { Neighbour } from './neighbour.js';
import type { Remote } from './remote.js';
import type { Transport } from './transport.js';

const { i32, f64 } = views;

/** A link's private memory starts with its socket's record. Its read-ahead and its ring follow. */
const RECORD_BYTES = 256;
/** The executor copies whole vectors, so it may run over the end of the read-ahead. */
const RING_OFFSET = RECORD_BYTES + Frame.Ahead + 128;

function linkBytes({ mailboxBytes }: Geometry): number {
  return roundUp(RING_OFFSET + Ring.HeadBytes + Ring.Depth * mailboxBytes, PAGE);
}

function landingBytes({ collectivePool }: Geometry): number {
  return roundUp(collectivePool.slotBytes, PAGE);
}

/** A TCP socket for each channel, which carries the same messages as a ring of mailboxes would. */
export const net: Transport = {
  name: 'NET',
  label: 'NET/Socket/0',
  subsystem: Subsystem.NET,
  canConnect: () => true,
  setup({ fabric, links }) {
    const { geometry } = fabric.region;
    const memory = reserve(links.length * linkBytes(geometry));
    for (const [channel, link] of links.entries()) {
      const socket = (memory + channel * linkBytes(geometry)) / 8;
      f64[link + Link.Socket] = socket;
      // A receive always goes straight to its output.
      if (channel < geometry.channels) f64[socket + Sock.Landing] = reserveBulk(landingBytes(geometry));
    }
  },
  connect({ fabric, peer, links }) {
    for (const [channel, link] of links.entries()) {
      const socket = f64[link + Link.Socket];
      f64[socket + Sock.Word] = (fabric.remote as Remote).socketWord(channel, peer);
      f64[socket + Sock.Buffer] = socket * 8 + RECORD_BYTES;
      f64[link + Link.Out] = socket * 8 + RING_OFFSET;
      f64[link + Link.MailboxBytes] = fabric.region.geometry.mailboxBytes;
      f64[link + Link.Neighbour] = Neighbour.self.record;
    }
  },
  free({ fabric, links }) {
    const { geometry } = fabric.region;
    const sockets = links.map((link) => f64[link + Link.Socket]);
    for (const socket of sockets.slice(0, -1)) unmap(f64[socket + Sock.Landing], landingBytes(geometry));
    unmap(sockets[0] * 8, links.length * linkBytes(geometry));
  },
};

/** Whether the executor has found a link's socket closed or broken. */
export function hasEnded(link: number): boolean {
  return f64[link + Link.Socket] !== 0 && f64[f64[link + Link.Socket] + Sock.Ended] !== 0;
}

/** Whether more may yet be read from a link, although its peer has left. */
export function mayStillDeliver(link: number): boolean {
  const socket = f64[link + Link.Socket];
  return socket !== 0 && !hasEnded(link) && Atomics.load(i32, f64[socket + Sock.Word] / 4) !== Dial.None;
}

/** Whether anything that this rank has sent is still crossing the network. */
export function hasDataInFlight(fabric: Fabric): boolean {
  const links = fabric.remote ? [...fabric.neighbours.keys()].flatMap((peer) => fabric.linksTo(peer)) : [];
  return links.some((link) => {
    const socket = f64[link + Link.Socket];
    const fd = socket === 0 ? -1 : Atomics.load(i32, f64[socket + Sock.Word] / 4) - 1;
    return fd >= 0 && isInFlight(fd);
  });
}
