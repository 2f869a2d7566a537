// Opens the network of a job that has several nodes.
import { isIPv6 } from 'node:net';
import type { Settings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { show } from '../errors/invalid.js';
import { Subsystem } from '../log/logger.js';
import { Network } from '../network/network.js';
import type { Contact } from '../network/notices.js';
import { runtime } from '../os/runtime.js';
import { formatAddress, isLoopback, LOOPBACK, linkSpeed } from '../sockets/interfaces.js';
import { Neighbour } from '../transports/neighbour.js';
import type { Rendezvous } from './rendezvous.js';
import type { Card } from './sharing.js';

/** Where a rank listens, and the GB/s of that interface if it says. */
export interface Listing extends Contact {
  readonly speed?: number;
}

const ADVICE = 'Choose an interface with NCCL_SOCKET_IFNAME, or open the ports of TSCCL_PORT_RANGE in the firewall';

export class Spanning {
  readonly network: Network;
  readonly #rank: number;
  readonly #cards: readonly Card[];
  readonly #settings: Settings;
  readonly #addresses: readonly string[];

  constructor(rank: number, cards: readonly Card[], settings: Settings, rendezvous: Rendezvous) {
    if (runtime !== 'node')
      throw new CollectiveError('InvalidUsage', `A job of several nodes needs Node, and this is ${runtime}`);
    if (settings.net.toLowerCase() !== 'socket') {
      throw new CollectiveError(
        'InvalidUsage',
        `NCCL_NET is ${show(settings.net)}, but the only network is Socket; unset it`,
      );
    }
    this.#rank = rank;
    this.#cards = cards;
    this.#settings = settings;
    this.#addresses = cards.every((_, peer) => this.#usesLoopback(peer)) ? this.#loopback() : rendezvous.addresses();
    const options = {
      rank,
      size: cards.length,
      secret: `${rendezvous.secret} ${cards[0].token}`,
      network: settings.network,
      loopbackOnly: this.#addresses.every(isLoopback),
      heartbeatTimeout: settings.heartbeatTimeout,
      bell: Neighbour.self.descriptors[1],
    };
    this.network = new Network(options, settings.log);
  }

  async listen(): Promise<Listing> {
    const port = await this.network.port;
    const where = this.#addresses.map((address) => formatAddress(address, port)).join(', ');
    this.#settings.log.info(Subsystem.INIT | Subsystem.NET, `Using network Socket, listening at ${where}`);
    return { addresses: this.#addresses, port, speed: linkSpeed(this.#addresses[0]) };
  }

  /** Connects to the few ranks that this one relays notices with, which shows that the addresses work. */
  async connect(
    listings: readonly Listing[],
    allGather: (trouble: string | null) => Promise<(string | null)[]>,
  ): Promise<Contact[]> {
    checkFamilies(listings);
    const contacts = listings.map(({ addresses, port }, peer) => ({
      addresses: this.#usesLoopback(peer) ? this.#loopback() : this.#inOwnFamilies(addresses),
      port,
    }));
    const trouble = await this.network.ask('start', contacts).then(
      () => null,
      (error: Error) => error.message,
    );
    // A peer that has just died refuses connections too, and this exchange then names it.
    const troubles = await allGather(trouble);
    const rank = trouble === null ? troubles.findIndex((text) => text !== null) : this.#rank;
    if (rank >= 0)
      throw new CollectiveError('SystemError', `Rank ${rank} cannot connect to ${troubles[rank]}. ${ADVICE}`);
    return contacts;
  }

  #usesLoopback(peer: number): boolean {
    const [own, other] = [this.#rank, peer].map((rank) => this.#cards[rank].place.namespace);
    return own === other && !this.#settings.network.interfaces;
  }

  #loopback(): string[] {
    const { family } = this.#settings.network;
    return LOOPBACK.filter((address) => !family || isIPv6(address) === (family === 'AF_INET6'));
  }

  #inOwnFamilies(addresses: readonly string[]): string[] {
    return addresses.filter((address) => this.#addresses.some((own) => isIPv6(own) === isIPv6(address)));
  }
}

/** Every rank checks all of them, so that all fail alike. */
function checkFamilies(listings: readonly Listing[]): void {
  const ranks = [false, true].map((six) =>
    listings.findIndex(({ addresses }) => addresses.every((address) => isIPv6(address) === six)),
  );
  if (ranks.includes(-1)) return;
  const [first, second] = ranks.sort((a, b) => a - b).map((rank) => `${rank} (${listings[rank].addresses.join(', ')})`);
  const message =
    `Rank ${first} and rank ${second} have no address family in common; give both IPv4 or both IPv6, and check ` +
    'NCCL_SOCKET_FAMILY and NCCL_SOCKET_IFNAME';
  throw new CollectiveError('SystemError', message, { ranks });
}
