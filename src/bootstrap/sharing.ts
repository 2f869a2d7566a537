// Finds which ranks can share memory by trying it, and so divides a job into nodes.

import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { type Logger, Subsystem } from '../log/logger.js';
import { DescriptorBox } from '../os/descriptor-box.js';
import { close } from '../os/libc.js';
import { Neighbour } from '../transports/neighbour.js';
import { groupIntoNodes } from '../transports/nodes.js';
import { createCommonsFile } from '../transports/region.js';
import { mayShareMemory, type Offer } from '../transports/transport.js';
import type { Place } from './place.js';
import { MAX_LOCAL_RANKS } from './unique-id.js';

/** What a rank first tells the others. */
export interface Card {
  readonly place: Place;
  readonly terms: Offer;
  /** Random: it names this rank's box, and the file of a node that it leads. Rank 0's also names the job. */
  readonly token: number;
}

export interface Shared {
  /** The ranks of each node, and of this one. */
  readonly nodes: number[][];
  readonly node: number[];
  /** Held, for the ranks of this node. */
  readonly neighbours: (Neighbour | undefined)[];
}

function boxName({ token }: Pick<Card, 'token'>): string {
  return `tsccl-box-${token}`;
}

/** One rank's part in the exchange of descriptors. Between any two of its steps, all ranks must have met. */
export class Sharing {
  readonly #rank: number;
  readonly #box: DescriptorBox;
  readonly #received = new Map<number, number[]>();
  #cards: readonly Card[] = [];

  constructor(rank: number, card: Card) {
    this.#rank = rank;
    this.#box = new DescriptorBox(boxName(card));
  }

  /** Hands this thread's descriptors to the ranks that might share memory, and lists those that it cannot reach. */
  offer(cards: readonly Card[]): number[] {
    this.#cards = cards;
    const mates = [...cards.keys()].filter((peer) => this.#mightShare(this.#rank, peer));
    if (mates.length > MAX_LOCAL_RANKS) {
      const message = `${cards[this.#rank].place.host} has ${mates.length} ranks, but a node may have ${MAX_LOCAL_RANKS}; start fewer there, or divide them with NCCL_HOSTID`;
      throw new CollectiveError('InvalidUsage', message);
    }
    return mates.filter((peer) => !this.#deliver(peer, Neighbour.self.descriptors));
  }

  /** Settles the nodes, given every rank's list. The first rank of each hands out its file. */
  divide(unreached: readonly number[][], log: Logger): Shared {
    const cards = this.#cards;
    const reaches = (a: number, b: number) => !unreached[a].includes(b) && !unreached[b].includes(a);
    const keys = cards.map(({ place }) => place.hostId);
    const nodes = groupIntoNodes(keys, (a, b) => this.#mightShare(a, b) && reaches(a, b));
    const node = nodes.find((ranks) => ranks.includes(this.#rank)) as number[];
    if (log.enabled(Subsystem.INIT | Subsystem.NET)) this.#explain(node, log);

    if (node[0] === this.#rank) this.#handOutFile(node);
    return { nodes, node, neighbours: [] };
  }

  /** Maps the node's ranks into `neighbours`, and gives the node's file. */
  adopt({ node, neighbours }: Shared): number {
    for (const { sender, descriptors } of this.#box.collect()) {
      this.#received.set(sender, [...(this.#received.get(sender) ?? []), ...descriptors]);
    }
    for (const peer of node) {
      const descriptors = this.#received.get(peer);
      if (descriptors?.length !== (peer === node[0] ? 4 : 3)) {
        const message = `Rank ${this.#rank} did not get the memory of rank ${peer}; raise \`ulimit -n\``;
        throw new CollectiveError('SystemError', message, { ranks: [this.#rank] });
      }
      neighbours[peer] = Neighbour.adopt(this.#cards[peer].place.thread, descriptors.splice(0, 3));
    }
    return this.#received.get(node[0])?.pop() as number;
  }

  close(): void {
    for (const fd of [...this.#received.values()].flat()) close(fd);
    this.#box.close();
  }

  #mightShare(a: number, b: number): boolean {
    const [first, second] = [this.#cards[a], this.#cards[b]];
    const near = first.place.hostId === second.place.hostId && first.place.namespace === second.place.namespace;
    return a === b || (near && mayShareMemory(first.terms, second.terms));
  }

  #deliver(peer: number, descriptors: readonly number[]): boolean {
    return DescriptorBox.deliver(boxName(this.#cards[peer]), this.#rank, descriptors);
  }

  #handOutFile(node: readonly number[]): void {
    const file = createCommonsFile();
    try {
      for (const peer of node) this.#deliver(peer, [file]);
    } finally {
      close(file);
    }
  }

  #explain(node: readonly number[], log: Logger): void {
    const own = this.#cards[this.#rank];
    const reasons = this.#cards.map(({ place, terms }, peer) => {
      if (peer === this.#rank) return undefined;
      if (node.includes(peer)) return 'shared memory: each has mapped the memory of the other';
      if (place.machine !== own.place.machine) return 'NET: another machine';
      if (place.hostId !== own.place.hostId) return 'NET: another NCCL_HOSTID';
      if (!mayShareMemory(own.terms, terms)) return 'NET: P2P and SHM are disabled';
      if (place.namespace !== own.place.namespace) return 'NET: another network namespace';
      return 'NET: another user, or no shared memory with all of that node';
    });
    for (const { value, ranks } of groupRanks(reasons)) {
      log.info(Subsystem.INIT | Subsystem.NET, `Rank ${this.#rank} reaches ${formatRanks(ranks)} by ${value}`);
    }
  }
}
