import { EventEmitter, once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import type { NetworkSettings } from '../../config/settings.js';
import type { Standing } from '../../engine/call-log.js';
import { ring } from '../../os/bell.js';
import { openGate } from '../../sockets/gate.js';
import { type ReachError, reach } from '../../sockets/reach.js';
import type { Wire } from '../../sockets/wire.js';
import type { SharedVerdict, Vote } from '../../transports/remote.js';
import type { Waits } from '../../transports/waits.js';
import type { Contact, Enrolment, News, Notice } from '../notices.js';
import { Links } from './links.js';
import { Relay } from './relay.js';
import { Reporter } from './reporter.js';
import { isOwnFault, type Reach, type Talk } from './talk.js';

const REDIAL_MS = 200;

export interface StationOptions {
  readonly rank: number;
  readonly size: number;
  /** Differs for every `init`. */
  readonly secret: string;
  readonly network: NetworkSettings;
  readonly loopbackOnly: boolean;
  readonly heartbeatTimeout: number;
  readonly bell: number;
}

/** An endpoint's part of the network thread. Its public methods are what the calling thread can ask for. */
export class Station {
  readonly #options: StationOptions;
  readonly #tell: (news: News) => void;
  readonly #relay: Relay;
  readonly #communicators = new Map<number, { links: Links; reporter: Reporter }>();
  /** A peer may be ready before this rank: this says when it has started, and when it has made each communicator. */
  readonly #ready = new EventEmitter();
  readonly #waiting = new Set<Wire<Talk>>();
  #contacts: readonly Contact[] | undefined;
  /** How long to keep dialling a rank that does not answer. At the start that is a wrong address, and later a cut. */
  #patience = 0;
  #gate: { close(): void } | undefined;

  constructor(options: StationOptions, tell: (news: News) => void) {
    this.#options = options;
    this.#tell = tell;
    const { rank, size, heartbeatTimeout } = options;
    this.#relay = new Relay(rank, size, this.#reach, heartbeatTimeout, (notice) => this.#hear(notice));
  }

  /** Resolves with the port. */
  async listen(): Promise<number> {
    const { rank, network, loopbackOnly } = this.#options;
    const options = { secret: this.#secretOf(rank), network, loopbackOnly, log: (log: string) => this.#tell({ log }) };
    const gate = await openGate<Talk>(options, (wire) => this.#serve(wire).catch(() => wire.socket.destroy()));
    this.#gate = gate;
    return gate.port;
  }

  async start(contacts: readonly Contact[]): Promise<void> {
    this.#contacts = contacts;
    this.#ready.emit('started');
    await this.#relay.mend();
    this.#patience = this.#options.heartbeatTimeout;
  }

  enrol(enrolment: Enrolment): void {
    const { comm } = enrolment;
    const links = new Links(enrolment, this.#reach, {
      connected: () => ring(this.#options.bell),
      unreachable: (peer, obstacle) => this.#tell({ unreachable: { comm, peer, ...obstacle } }),
    });
    this.#communicators.set(comm, { links, reporter: new Reporter(enrolment, this.#relay) });
    for (const notice of this.#relay.board.about(comm)) this.#hear(notice);
    this.#ready.emit(String(comm));
  }

  dial(comm: number, channel: number, peer: number): void {
    void this.#communicators.get(comm)?.links.dial(channel, peer);
  }

  survey(comm: number, turn: number): void {
    this.#communicators.get(comm)?.reporter.ask(turn);
  }

  announce(comm: number, verdict: SharedVerdict, standing: Standing): void {
    this.#communicators.get(comm)?.reporter.announce(verdict, standing);
  }

  vote(comm: number, votes: readonly Vote[], standing: Standing): void {
    this.#communicators.get(comm)?.reporter.vote(votes, standing);
  }

  postWaits(waits: Waits): void {
    this.#relay.post({ waits });
  }

  sayGoodbye(comm: number, standing: Standing): Promise<void> {
    this.#communicators.get(comm)?.reporter.leave(standing);
    return this.#relay.confirm();
  }

  /** The peers should hear why before they find the sockets closed. */
  async leave(comm: number, standing: Standing, patience: number): Promise<void> {
    const links = this.#communicators.get(comm)?.links;
    const heard = this.sayGoodbye(comm, standing);
    this.#communicators.delete(comm);
    await heard;
    await links?.close(patience);
  }

  async close(): Promise<void> {
    if (this.#contacts) await this.#relay.close();
    this.#gate?.close();
    for (const wire of this.#waiting) wire.socket.destroy();
  }

  /** Each rank has a secret of its own, so a connection that reaches the wrong one fails like a stranger's. */
  #secretOf(rank: number): string {
    return `${this.#options.secret} ${rank}`;
  }

  readonly #reach: Reach = async (rank, signal) => {
    const { addresses, port } = (this.#contacts as Contact[])[rank];
    for (const end = performance.now() + this.#patience; ; await delay(REDIAL_MS)) {
      try {
        return await reach<Talk>({ addresses, port, secret: this.#secretOf(rank), signal });
      } catch (error) {
        if ((error as ReachError).refused || isOwnFault(error) || signal.aborted || performance.now() >= end)
          throw error;
      }
    }
  };

  #hear(notice: Notice): void {
    const { from, report } = notice;
    const communicator = report && this.#communicators.get(report.comm);
    communicator?.reporter.hear(from, report as NonNullable<typeof report>);
    if (notice.fate || ((communicator || notice.waits) && from !== this.#options.rank)) this.#tell({ notice });
    // A thread in a Sync call reads its messages only when it wakes.
    if (notice.fate || (communicator && report?.verdict)) ring(this.#options.bell);
  }

  async #serve(wire: Wire<Talk>): Promise<void> {
    const gone = new AbortController();
    this.#waiting.add(wire);
    wire.socket.once('close', () => {
      this.#waiting.delete(wire);
      gone.abort();
    });
    const { relay, link } = await wire.receive();
    if (!this.#contacts) await once(this.#ready, 'started', gone);
    if (link && !this.#communicators.has(link.comm)) await once(this.#ready, String(link.comm), gone);
    this.#waiting.delete(wire);
    const links = link && this.#communicators.get(link.comm)?.links;
    if (links) await links.accept(wire, link.channel, link.rank);
    else if (relay !== undefined) await this.#relay.serve(wire, relay);
    else wire.socket.destroy();
  }
}
