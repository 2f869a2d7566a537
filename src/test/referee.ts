// In a test with faults any rank may be lost, so the process that started them carries their steps and does the harm.
import { digest } from '../bootstrap/route.js';
import type { JobId } from '../bootstrap/unique-id.js';
import type { Job } from '../launch/job.js';
import { type Gate, openLocalGate } from '../sockets/gate.js';
import type { Wire } from '../sockets/wire.js';
import type { Part } from './team.js';

export interface Fault {
  readonly kind: 'kill' | 'stop' | 'resume' | 'delay' | 'disconnect';
  readonly rank: number;
  readonly ms?: number;
}

export interface RefereeMessage {
  /** From a rank: who it is, its part in its next step, or a fault that it asks for. */
  hello?: number;
  part?: Part;
  fault?: Fault;
  /** To a rank: the parts of its step, or that it is to cut itself off. */
  parts?: (Part | null)[];
  cut?: true;
  /** Pairs a fault with the news that it is `done`, or `refused`. */
  ticket?: string;
  done?: true;
  refused?: string;
}

export const refereeOf = ({ place }: JobId): string => digest(place, 'referee');

export class Referee {
  readonly killed = new Set<number>();
  readonly #job: Job;
  readonly #size: number;
  readonly #wires = new Map<number, Wire<RefereeMessage>>();
  readonly #stopped = new Set<number>();
  readonly #delays = new Map<number, NodeJS.Timeout>();
  /** Every step so far, for a rank that is resumed goes through those that it missed. */
  readonly #steps: (Part | null)[][] = [];
  readonly #given: number[];
  readonly #answered: number[];
  /** Who asked for each disconnection that is under way, and of which rank. */
  readonly #cuts = new Map<string, { asker: Wire<RefereeMessage>; rank: number }>();
  readonly #gate: Promise<Gate | undefined>;

  constructor(job: Job, size: number) {
    this.#job = job;
    this.#size = size;
    this.#given = new Array(size).fill(0);
    this.#answered = new Array(size).fill(0);
    this.#gate = openLocalGate<RefereeMessage>(refereeOf(job.id), job.id, (wire) => void this.#serve(wire));
  }

  /** Ends the test for every rank. Those that are still stopped are killed. */
  close(): void {
    for (const rank of this.#stopped) this.#kill(rank);
    for (const rank of this.#delays.keys()) this.#signal(rank, 'SIGCONT');
    for (const { socket } of this.#wires.values()) socket.destroySoon();
    void this.#gate.then((gate) => gate?.close());
  }

  async #serve(wire: Wire<RefereeMessage>): Promise<void> {
    let rank = -1;
    try {
      rank = (await wire.receive()).hello as number;
      this.#wires.set(rank, wire);
      for (;;) {
        const { part, fault, ticket = '', refused } = await wire.receive();
        if (part) this.#contribute(rank, part);
        else if (fault) this.#inflict(fault, ticket, wire);
        else this.#endCut(ticket, refused);
        this.#answer();
      }
    } catch {
      if (!this.killed.has(rank)) this.close();
    }
  }

  #contribute(rank: number, part: Part): void {
    const step = this.#given[rank]++;
    this.#steps[step] ??= new Array(this.#size).fill(null);
    this.#steps[step][rank] = part;
  }

  #answer(): void {
    const present = this.#given.filter((_, rank) => !this.killed.has(rank) && !this.#stopped.has(rank));
    const reached = Math.min(...present);
    for (const [rank, wire] of this.#wires) {
      const step = this.#answered[rank];
      if (step >= Math.min(this.#given[rank], reached)) continue;
      wire.send({ parts: this.#steps[step] });
      this.#answered[rank]++;
    }
  }

  #inflict({ kind, rank, ms }: Fault, ticket: string, asker: Wire<RefereeMessage>): void {
    if (kind === 'kill') {
      this.#kill(rank);
    } else if (kind !== 'disconnect') {
      this.#signal(rank, kind === 'resume' ? 'SIGCONT' : 'SIGSTOP');
      if (kind === 'stop') this.#stopped.add(rank);
      if (kind === 'delay')
        this.#delays.set(
          rank,
          setTimeout(() => this.#signal(rank, 'SIGCONT'), ms),
        );
    } else if (!this.killed.has(rank)) {
      this.#cuts.set(ticket, { asker, rank });
      return this.#wires.get(rank)?.send({ cut: true, ticket });
    }
    asker.send({ done: true, ticket });
  }

  #endCut(ticket: string, refused?: string): void {
    this.#cuts.get(ticket)?.asker.send({ done: true, ticket, refused });
    this.#cuts.delete(ticket);
  }

  #kill(rank: number): void {
    this.killed.add(rank);
    this.#job.dismiss(rank);
    for (const [ticket, cut] of this.#cuts) if (cut.rank === rank) this.#endCut(ticket);
  }

  /** Each signal ends the effect of the one before. */
  #signal(rank: number, signal: NodeJS.Signals): void {
    clearTimeout(this.#delays.get(rank));
    this.#delays.delete(rank);
    this.#stopped.delete(rank);
    this.#job.running.get(rank)?.signalAll(signal);
  }
}
