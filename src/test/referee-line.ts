import { attempts } from '../bootstrap/attempts.js';
import { formatId, type JobId, localId } from '../bootstrap/unique-id.js';
import { openContexts } from '../communicator/context.js';
import { CollectiveError } from '../errors/collective-error.js';
import { isolate } from '../os/isolation.js';
import { reachLocal } from '../sockets/reach.js';
import type { Wire } from '../sockets/wire.js';
import { type Fault, type RefereeMessage, refereeOf } from './referee.js';
import { type Channel, JOIN_MS, type Part } from './team.js';

/** Cuts this rank off, or says why not. */
function cutOff(rank: number): string | undefined {
  if ([...openContexts].some(({ fabric }) => fabric.neighbours.filter(Boolean).length > 1)) {
    return `Rank ${rank} shares memory with another rank, so it cannot be disconnected; give it a node of its own with \`nodes\``;
  }
  try {
    isolate();
    return undefined;
  } catch (error) {
    return `Rank ${rank} cannot be disconnected: ${(error as Error).message}`;
  }
}

/** A rank's connection to the referee of its test. */
export class RefereeLine implements Channel {
  readonly broken: Promise<void>;
  readonly #wire: Wire<RefereeMessage>;
  readonly #rank: number;
  /** By ticket; a step has none. */
  readonly #awaited = new Map<string | undefined, (message: RefereeMessage) => void>();
  #tickets = 0;

  private constructor(wire: Wire<RefereeMessage>, rank: number) {
    this.#wire = wire;
    this.#rank = rank;
    wire.send({ hello: rank });
    this.broken = this.#listen().catch(() => {});
  }

  static async open(id: JobId, rank: number): Promise<RefereeLine> {
    for await (const _ of attempts(AbortSignal.timeout(JOIN_MS))) {
      const wire = await reachLocal<RefereeMessage>(refereeOf(id), id.secret).catch(() => undefined);
      if (wire) return new RefereeLine(wire, rank);
    }
    throw new CollectiveError('Timeout', 'The process that started this test does not answer');
  }

  async allGather(part: Part): Promise<(Part | null)[]> {
    const { parts } = await this.#ask({ part });
    if (!parts) throw new CollectiveError('RemoteError', 'The test has ended');
    return parts;
  }

  async inflict(fault: Fault): Promise<void> {
    const { refused } = await this.#ask({ fault, ticket: `${this.#rank} ${this.#tickets++}` });
    if (refused) throw new CollectiveError('InvalidUsage', refused);
  }

  newId(): string {
    return formatId(localId());
  }

  close(): void {
    this.#wire.socket.destroySoon();
  }

  /** The answer is empty if the test ends first. */
  #ask(message: RefereeMessage): Promise<RefereeMessage> {
    this.#wire.send(message);
    return new Promise((resolve) => {
      this.#awaited.set(message.ticket, resolve);
      void this.broken.then(() => resolve({}));
    });
  }

  async #listen(): Promise<void> {
    for (;;) {
      const message = await this.#wire.receive();
      const { cut, ticket } = message;
      if (cut) this.#wire.send({ done: true, ticket, refused: cutOff(this.#rank) });
      else this.#awaited.get(ticket)?.(message);
    }
  }
}
