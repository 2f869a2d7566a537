import assert from 'node:assert/strict';
import type { Communicator } from '../communicator/communicator.js';
import type { Config } from '../config/settings.js';
import { invalid } from '../errors/invalid.js';
import { chooseTransport, type Transport, type TransportName } from '../transports/transport.js';
import type { TestContext } from './context.js';
import { fillPattern, verifyPattern } from './patterns.js';

/** A stage of a connection that the transport has carried out. */
interface TransportStage {
  readonly stage: 'setup' | 'connect' | 'free';
  readonly peer: number;
}

interface BufferOptions {
  /** Whether both buffers are registered with the communicator. */
  registered?: boolean;
  /** Whether they come from `comm.alloc`, the default, which P2P reads in place; or are plain arrays, which are staged. */
  shared?: boolean;
}

/** A pair of buffers. They are released with the test, or earlier by disposing of this. */
export interface TransportBuffers extends AsyncDisposable {
  /** Byte `i` is `(rank * 100 + i) % 256`. */
  readonly send: Uint8Array;
  /** Every byte differs from the one that should arrive. */
  readonly recv: Uint8Array;
}

/** Message sizes in bytes that are worth trying. */
export const TRANSPORT_SIZES = {
  small: 256,
  default: 4096,
  medium: 16_384,
  large: 135_168,
  huge: 256 * 2 ** 20,
} as const;

const byteFrom = (rank: number) => (index: number) => (rank * 100 + index) % 256;

/** Notes each stage that `transport` completes, until the result is called. */
function watch(transport: Transport, stages: TransportStage[]): () => void {
  const original = { ...transport };
  for (const stage of ['setup', 'connect', 'free'] as const) {
    transport[stage] = (connector) => {
      original[stage](connector);
      if (connector.peer !== connector.fabric.rank) stages.push({ stage, peer: connector.peer });
    };
  }
  return () => Object.assign(transport, original);
}

/** Takes one transport through setup, connect, transfer and free. The ranks form a ring, so any number can take part. */
export class TransportFixture {
  readonly kind: TransportName;
  readonly comm: Communicator;
  /** The rank that this one sends to. */
  readonly next: number;
  /** The rank that this one receives from. */
  readonly previous: number;
  /** What the transport has done on this rank since the fixture was opened, in order. */
  readonly stages: readonly TransportStage[];
  readonly #t: TestContext;
  readonly #buffers: TransportBuffers[] = [];

  private constructor(t: TestContext, kind: TransportName, comm: Communicator, stages: TransportStage[]) {
    this.#t = t;
    this.kind = kind;
    this.comm = comm;
    this.stages = stages;
    this.next = (t.rank + 1) % t.size;
    this.previous = (t.rank + t.size - 1) % t.size;
  }

  /** @internal */
  static async open(t: TestContext, kind: TransportName, config?: Config): Promise<TransportFixture> {
    if (!['P2P', 'SHM', 'NET'].includes(kind)) throw invalid('kind', "'P2P', 'SHM' or 'NET'", kind);
    const offer = { p2p: kind === 'P2P', shm: kind === 'SHM' };
    const transport = chooseTransport(offer, offer);
    await t.skipIf(t.size < 2, 'A transport needs at least 2 ranks');

    const stages: TransportStage[] = [];
    t.defer(watch(transport, stages));
    const env = t.setEnv({
      NCCL_P2P_DISABLE: offer.p2p ? '0' : '1',
      NCCL_P2P_LEVEL: 'SYS',
      NCCL_SHM_DISABLE: offer.shm ? '0' : '1',
    });
    const comm = await t.communicator(config).finally(env[Symbol.dispose]);
    await t.skipIf(kind !== 'NET' && comm.nodeCount > 1, `${kind} needs all the ranks on one node`);
    const fixture = new TransportFixture(t, kind, comm, stages);
    assert.deepEqual([comm.peers[fixture.next].transport, comm.peers[fixture.previous].transport], [kind, kind]);
    return fixture;
  }

  /** Allocates and fills a buffer to send and one to receive into. */
  buffers(bytes: number = TRANSPORT_SIZES.default, options: BufferOptions = {}): TransportBuffers {
    if (!Number.isInteger(bytes) || bytes < 1) throw invalid('bytes', 'a positive whole number', bytes);
    const { registered = false, shared = true } = options;
    const [send, recv] = [0, 1].map(() => (shared ? this.comm.alloc('uint8', bytes) : new Uint8Array(bytes)));
    const expected = byteFrom(this.previous);
    fillPattern(send, byteFrom(this.comm.rank));
    fillPattern(recv, (index) => ~expected(index));
    const handles = registered ? [send, recv].map((array) => this.comm.register(array)) : [];
    const guard = this.#t.defer(() => {
      for (const handle of handles) handle[Symbol.dispose]();
      for (const array of shared ? [send, recv] : []) this.comm.free(array);
    });
    const buffers = { send, recv, [Symbol.asyncDispose]: guard[Symbol.asyncDispose] };
    this.#buffers.push(buffers);
    return buffers;
  }

  /** Collective: sends to the next rank and receives from the previous one, and checks every byte of both buffers. */
  async transfer({ send, recv }: TransportBuffers = this.buffers()): Promise<void> {
    await Promise.all([this.comm.send(send, this.next), this.comm.recv(recv, this.previous)]);
    verifyPattern(recv, byteFrom(this.previous));
    verifyPattern(send, byteFrom(this.comm.rank));
    for (const peer of [this.next, this.previous]) {
      assert.ok(this.#count('connect', peer) > 0, `${this.kind} has not connected to rank ${peer}`);
    }
  }

  /** Releases the buffers and then the communicator, and checks that the transport freed all that it set up. */
  async free(): Promise<void> {
    for (const buffers of this.#buffers.splice(0).reverse()) await buffers[Symbol.asyncDispose]();
    await this.comm.destroy();
    for (const { peer } of this.stages) {
      assert.equal(this.#count('free', peer), this.#count('setup', peer), `${this.kind} has not freed rank ${peer}`);
    }
  }

  #count(stage: TransportStage['stage'], peer: number): number {
    return this.stages.filter((done) => done.stage === stage && done.peer === peer).length;
  }
}
