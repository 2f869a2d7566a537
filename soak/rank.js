// One rank of a soak: it works, is harmed or sees another harmed, recovers, and tells the judge what it saw.
import assert from 'node:assert/strict';
import { isMainThread } from 'node:worker_threads';
import { CollectiveError, init } from 'tsccl';
import { tellLauncher } from '../dist/launch/tell.js';
import { measure, now } from './measures.js';
import { planOf, VETERAN } from './plan.js';
import { assertNoLateWrites, operate } from './work.js';

/** The share of a calm spell's steps that are an operation of any kind, and not a run of short all-reduces. */
const VARIETY = 0.12;
const FREEZE_TIMEOUT = 1500;
const SAMPLES = 45;

const slot = Number(process.env.TSCCL_RANK);
/** A rank that has left and come back is somebody else, so an old fault excuses no new blame. */
let name = process.env.SOAK_NAME;
let doomed = false;
let results = 0;

function note(event, details) {
  tellLauncher({ kind: 'note', value: { event, name, time: now(), results, ...details } });
  results = 0;
}

const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

function askForDeath(during) {
  doomed = true;
  note('ask', { kind: 'kill', during });
}

if (process.env.SOAK_DOOMED) askForDeath('join');

class Member {
  #session;
  #comm;
  /** The communicator that this round's operations use, if it is not `#comm`. */
  #child;
  /** Each rank's name, where it is known. */
  #names = [];
  #progress = { round: 0, operations: 0 };
  #second;

  constructor(comm, session) {
    this.#comm = comm;
    this.#session = session;
  }

  async run() {
    for (;;) {
      try {
        if (this.#comm.size < this.#session.ranks) await this.#grow();
        if (await this.#agree()) return await this.#comm.destroy();
        await this.#work(planOf(this.#session, this.#progress.round));
      } catch (error) {
        if (!(error instanceof CollectiveError && ['RemoteError', 'Timeout'].includes(error.code))) throw error;
        await this.#recover(error);
      }
    }
  }

  /** Starts a round, or says that there are no more. */
  async #agree() {
    const { rounds, operations, deadline } = this.#session;
    if (doomed) sleep(Infinity);
    const cards = await this.#comm.allGatherValue({ name, ...this.#progress, late: now() > deadline });
    const most = (key) => Math.max(...cards.map((card) => card[key]));
    this.#names = cards.map((card) => card.name);
    this.#progress = { round: most('round') + 1, operations: most('operations') };
    const { round } = this.#progress;
    assertNoLateWrites();
    const sampled = slot === VETERAN && round % Math.ceil(rounds / SAMPLES) === 0;
    note('round', { ...this.#progress, names: this.#names, sample: sampled && measure() });
    const over = most('late') || (round > rounds && this.#progress.operations >= operations);
    this.#second = over ? undefined : planOf(this.#session, round).second;
    await this.#comm.barrier();
    return over;
  }

  async #work({ random, kind, victim, calm, config, storm }) {
    const { sabotage } = this.#session;
    if (config) this.#child = await this.#comm.split({ color: 0, config });
    const comm = this.#child ?? this.#comm;
    const setup = { config: config ?? {}, env: {} };
    const { calls, sums } = this.#session;
    const step = (options) => {
      if (random.below(50 * comm.size) === comm.rank) sleep(Math.random() * 3);
      return operate(comm, random, { calls, sums, setup, ...options }, () => {
        this.#progress.operations++;
        results++;
      });
    };
    const spoil = sabotage === 'result' && slot === 0;
    for (const end = this.#progress.operations + calm; this.#progress.operations < end; )
      await step({ variety: VARIETY, spoil });
    if (sabotage === 'hang' && slot === 0) sleep(Infinity);
    if (sabotage === 'blame' && slot === 0) return this.#abort();
    // Nobody is to time out for being behind.
    if (kind === 'freeze') await comm.barrier();
    if (slot === victim && (await this.#suffer(kind, comm))) return;
    // Only an all-reduce needs every rank, and so is sure to name the one that is frozen.
    const options = kind === 'freeze' ? { ...storm, variety: 0, timeout: FREEZE_TIMEOUT } : storm;
    for (let count = 0; kind !== 'pause' || count < 5; count++) await step(options);
    await this.#dropChild();
  }

  /** Says whether this rank has left the round. */
  async #suffer(kind, comm) {
    if (kind === 'kill' || (isMainThread && ['pause', 'freeze'].includes(kind))) return void note('ask', { kind });
    note('hit', { kind });
    if (kind === 'exit') process.exit(3);
    if (kind === 'crash') await new Promise(() => setImmediate(() => assert.fail('a crash, on purpose')));
    if (kind === 'pause') sleep(Math.random() * 100);
    if (kind === 'freeze') while (!comm.error) sleep(20);
    if (kind === 'abort') await this.#abort();
    return kind === 'abort';
  }

  async #abort() {
    this.#child?.abort();
    this.#comm.abort();
    await this.#rejoin();
  }

  async #recover({ code, ranks, message }) {
    note('blame', { code, message, blamed: ranks.map((rank) => this.#names[rank]) });
    this.#maybeDie('shrink');
    const start = now();
    const smaller = await this.#comm.shrink({ exclude: code === 'Timeout' ? ranks : [] });
    const left = smaller?.parentRanks;
    note('shrunk', { start, dropped: left ? this.#names.filter((_, rank) => !left.includes(rank)) : [name] });
    await this.#dropChild();
    await (smaller ? this.#moveTo(smaller) : this.#comm.destroy().then(() => this.#rejoin()));
  }

  async #grow() {
    this.#maybeDie('grow');
    await this.#moveTo(await this.#comm.grow({ size: this.#session.ranks }));
    note('grown');
  }

  async #moveTo(comm) {
    if (this.#session.sabotage !== 'leak') await this.#comm.destroy();
    this.#comm = comm;
    this.#names = comm.parentRanks.map((rank) => this.#names[rank]);
  }

  async #rejoin() {
    await this.#dropChild();
    name += '+';
    note('waiting');
    process.env.TSCCL_REPLACE = 'newcomer';
    this.#names = [];
    this.#second = undefined;
    this.#comm = await init();
  }

  async #dropChild() {
    await this.#child?.destroy();
    this.#child = undefined;
  }

  #maybeDie(during) {
    if (!doomed && this.#second?.victim === slot && this.#second.during === during) askForDeath(during);
  }
}

export default (comm, session) => new Member(comm, session).run();
