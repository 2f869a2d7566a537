// Connects the sockets of one communicator's links, hands them to the executor, and closes them in the end.
import { setTimeout as delay } from 'node:timers/promises';
import { views } from '../../memory/window.js';
import { addressOf, close } from '../../os/libc.js';
import { discardInput, duplicate, isDelivering, send, setTrafficClass, Transfer } from '../../os/socket.js';
import { descriptorOf, type Wire } from '../../sockets/wire.js';
import { Dial } from '../../transports/layout.js';
import type { Obstacle } from '../../transports/remote.js';
import type { Enrolment } from '../notices.js';
import { watchForSilence } from './heartbeats.js';
import { isOwnFault, type Reach, type Talk } from './talk.js';

const { i32 } = views;

/** The byte with which the dialling rank says that it has left the socket to its executor. */
const go = new ArrayBuffer(1);
const MAX_PAUSE_MS = 50;

interface Socket {
  readonly fd: number;
  readonly unwatch: () => void;
  silent: boolean;
}

interface LinkEvents {
  /** Wakes the executor. */
  connected(): void;
  unreachable(peer: number, obstacle: Obstacle): void;
}

/** Waits for something that no event tells of. */
async function until(condition: () => boolean): Promise<void> {
  for (let pause = 1; !condition(); pause = Math.min(pause * 1.2, MAX_PAUSE_MS)) await delay(pause);
}

export class Links {
  readonly #enrolment: Enrolment;
  readonly #reach: Reach;
  readonly #events: LinkEvents;
  readonly #claimed = new Set<number>();
  readonly #sockets: Socket[] = [];
  readonly #closing = new AbortController();

  constructor(enrolment: Enrolment, reach: Reach, events: LinkEvents) {
    this.#enrolment = enrolment;
    this.#reach = reach;
    this.#events = events;
  }

  async dial(channel: number, peer: number): Promise<void> {
    const { comm, rank, members } = this.#enrolment;
    const { signal } = this.#closing;
    const word = this.#wordOf(channel, peer);
    if (this.#claimed.has(word)) return;
    this.#claimed.add(word);
    let wire: Wire<Talk> | undefined;
    const hangUp = () => wire?.socket.destroy();
    signal.addEventListener('abort', hangUp);
    try {
      wire = await this.#reach(members[peer], signal);
      wire.send({ link: { comm, channel, rank } });
      if (!(await wire.receive()).accepted || signal.aborted) return;
      const fd = this.#takeOver(wire, peer);
      send(fd, addressOf(go), go.byteLength);
      this.#publish(word, fd);
    } catch (error) {
      // The peer's own attempt may have worked.
      if (Atomics.load(i32, word) === Dial.None) this.#cannotConnect(peer, error);
    } finally {
      signal.removeEventListener('abort', hangUp);
      hangUp();
    }
  }

  /** When two ranks dial each other at once, the lower one's connection is kept. */
  async accept(wire: Wire<Talk>, channel: number, peer: number): Promise<void> {
    const { signal } = this.#closing;
    const word = this.#wordOf(channel, peer);
    const accepted = !signal.aborted && !(this.#claimed.has(word) && this.#enrolment.rank < peer);
    wire.send({ accepted });
    if (!accepted) return wire.socket.destroySoon();
    this.#claimed.add(word);
    try {
      const fd = this.#takeOver(wire, peer);
      Atomics.store(i32, word, Dial.Arriving);
      // Data that followed our answer at once might be read along with it.
      await until(() => signal.aborted || discardInput(fd, go.byteLength) !== Transfer.WouldBlock);
      if (!signal.aborted) this.#publish(word, fd);
    } catch (error) {
      this.#cannotConnect(peer, error);
    }
  }

  /** Closing a socket with unread input would discard what it has yet to deliver. */
  async close(patience: number): Promise<void> {
    this.#closing.abort();
    const deadline = performance.now() + patience;
    const closing = this.#sockets.map(async (socket) => {
      await until(() => socket.silent || !isDelivering(socket.fd) || performance.now() >= deadline);
      socket.unwatch();
      close(socket.fd);
    });
    await Promise.all(closing);
  }

  #cannotConnect(peer: number, error: unknown): void {
    const reason = `rank ${peer}: ${(error as Error).message}`;
    this.#events.unreachable(peer, { reason, kind: isOwnFault(error) ? 'own' : 'unsure' });
  }

  #wordOf(channel: number, peer: number): number {
    return this.#enrolment.words + channel * this.#enrolment.members.length + peer;
  }

  /** Takes a socket away from Node, which would go on reading it. */
  #takeOver(wire: Wire<Talk>, peer: number): number {
    const { trafficClass, heartbeatTimeout } = this.#enrolment;
    try {
      const fd = duplicate(descriptorOf(wire));
      const unwatch = watchForSilence(fd, heartbeatTimeout, () => {
        socket.silent = true;
        const reason = `rank ${peer}: its host has acknowledged nothing for ${heartbeatTimeout} ms`;
        this.#events.unreachable(peer, { reason, kind: 'peer' });
      });
      const socket = { fd, unwatch, silent: false };
      this.#sockets.push(socket);
      if (trafficClass !== undefined) setTrafficClass(fd, trafficClass);
      return fd;
    } finally {
      wire.socket.destroy();
    }
  }

  #publish(word: number, fd: number): void {
    Atomics.store(i32, word, fd + 1);
    this.#events.connected();
  }
}
