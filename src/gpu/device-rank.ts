// One rank of a communicator, as far as its device is concerned: from a call's arguments to its end.
import type { Endpoint } from '../bootstrap/endpoint.js';
import { CANCELLED } from '../communicator/closing.js';
import { type Context, errorOf, openContexts } from '../communicator/context.js';
import type { DeviceSide } from '../communicator/devices.js';
import { type Prepare, refuse } from '../communicator/dispatch.js';
import { fail, failBecause } from '../communicator/failure.js';
import { openGroup } from '../communicator/group.js';
import { Role } from '../communicator/planner.js';
import { enqueue, keepMoving } from '../communicator/queue.js';
import { ANY } from '../plan/step.js';
import { Pair } from './board.js';
import { noteCall, noteFinished, noteFinishedAtLeast } from './call-notes.js';
import { isOnDevice, prepareOperation } from './calls.js';
import { readsOutputOf } from './conflicts.js';
import { audit, refuseStalled, verdictOf, whyStopped } from './device-audit.js';
import type { DeviceLane, DeviceOperation } from './device-operation.js';
import type { Gpu } from './gpu.js';
import { held } from './held.js';
import type { Card, Links } from './links.js';
import { blockUntil, guardDevice, type Watched, watch } from './polling.js';
import { withdrawIfUnmatched } from './receives.js';
import { releaseHeld, start } from './scheduler.js';
import type { Timeline } from './timeline.js';

/** The ranks that come from one `init`, whose operations are ordered against each other. */
export interface Family {
  readonly ranks: Set<DeviceRank>;
  /** The stream of the latest operation, and whether others may be unfinished in another. */
  last: Timeline | undefined;
  scattered: boolean;
}

/** A communicator's ranks in this thread on one device. */
interface Team {
  /** By rank. */
  readonly siblings: (DeviceRank | undefined)[];
  readonly collectiveLanes: DeviceLane[];
}

/** The log of calls is short, so a call enters it only once so few are ahead of it. */
const LOGGED_AHEAD = 32;

const families = new WeakMap<Endpoint, Family>();
const teams = new Map<string, Team>();

export class DeviceRank implements DeviceSide, Watched, Team {
  readonly context: Context;
  readonly gpu: Gpu;
  /** Undefined if everything is staged. */
  readonly links: Links | undefined;
  readonly indexes: readonly number[];
  readonly family: Family;
  readonly siblings: (DeviceRank | undefined)[];
  readonly collectiveLanes: DeviceLane[];
  /** In call order. The first has not settled. */
  readonly pending: DeviceOperation[] = [];
  /** The turn of the last collective that has finished on links. */
  #finished = 0;
  readonly #lanes: DeviceLane[] = [];
  readonly #team: string;
  readonly #unguard: (() => void) | undefined;
  #closing = false;

  constructor(context: Context, gpu: Gpu, cards: readonly Card[], links: Links | undefined) {
    this.context = context;
    this.gpu = gpu;
    this.links = links;
    this.indexes = cards.map(({ index }) => index);
    this.family = families.get(context.endpoint) ?? { ranks: new Set(), last: undefined, scattered: false };
    families.set(context.endpoint, this.family);
    this.family.ranks.add(this);

    this.#team = `${context.hash}/${gpu.index}`;
    const team = teams.get(this.#team) ?? { siblings: [], collectiveLanes: [] };
    teams.set(this.#team, team);
    this.siblings = team.siblings;
    this.collectiveLanes = team.collectiveLanes;
    this.siblings[context.rank] = this;
    this.collectiveLanes.push(this.lane(Role.Collective, 0));
    const own = cards[context.rank];
    const threaded = cards.some(({ process, thread }) => process === own.process && thread !== own.thread);
    this.#unguard = threaded ? guardDevice() : undefined;
  }

  lane(role: Role, peer: number): DeviceLane {
    const key = role === Role.Collective ? 0 : (peer - ANY) * 2 + role;
    this.#lanes[key] ??= { launched: 0, next: undefined, lastTurn: 0, lastStream: undefined };
    return this.#lanes[key];
  }

  takes(data: unknown, options: unknown): boolean {
    return isOnDevice(data, options);
  }

  call(role: Role, prepare: Prepare, data: unknown, options: unknown, peer: unknown): DeviceOperation {
    const { context } = this;
    if (context.refusal !== undefined) throw errorOf(context.refusal);
    let operation: DeviceOperation;
    try {
      operation = prepareOperation(this, prepare, data, options, peer);
    } catch (error) {
      throw refuse(context, role, error);
    }
    const group = openGroup();
    const host = operation.transit?.host;
    if (group) {
      if (host) group.operations.push(host);
      else if (role === Role.Collective) operation.position = group.operations.length;
      group.onDevices.push(operation);
      return operation;
    }
    if (host) {
      enqueue([host]);
      keepMoving();
    }
    this.enter(operation);
    start([operation]);
    return operation;
  }

  start(operations: readonly DeviceOperation[]): void {
    start(operations);
  }

  /** Makes an operation pending. A collective on links takes its turn here; the host's engine has a staged one's. */
  enter(operation: DeviceOperation): void {
    const { context, links, pending } = this;
    const { role, peer } = operation.call.plan;
    operation.timeline.users++;
    operation.entered = true;
    if (pending.push(operation) === 1) watch(this);
    if (!operation.links || !links) return;
    if (role === Role.Collective) operation.turn = ++context.turn;
    else if (role === Role.Send) Atomics.add(links.board.words, links.board.pair(Pair.Sends, context.rank, peer), 1);
    if (pending.length <= LOGGED_AHEAD) noteCall(operation);
  }

  /** The stream has passed the operation. */
  finish(operation: DeviceOperation, error: Error | undefined): void {
    const { context } = this;
    if (error) fail(context, verdictOf(error));
    else if (!context.failure && operation.links?.board.hasFailed(context.rank)) fail(context, whyStopped(operation));
    if (operation.transit) operation.transit.conclude();
    else operation.settle(context.failure ?? (operation.withdrawn ? CANCELLED : undefined));
  }

  leave(operation: DeviceOperation): void {
    const { pending } = this;
    operation.timeline.users--;
    if (operation.links && operation.turn > 0 && !operation.failure) {
      this.#finished = operation.turn;
      noteFinished(operation);
    }
    while (pending.length > 0 && pending[0].settled) {
      pending.shift();
      if (pending.length >= LOGGED_AHEAD) noteCall(pending[LOGGED_AHEAD - 1]);
    }
  }

  poll(): boolean {
    if (held.size > 0 && this.pending.some(({ peer }) => peer === ANY)) releaseHeld(false);
    if (this.pending.length > 0 && this.context.refusal) this.#openGates();
    if (this.pending.length > 0) return true;
    if (this.#closing) this.#close();
    return false;
  }

  audit(now: number): void {
    if (this.pending.length > 0 && !this.context.failure) audit(this, now);
  }

  waitFor(operations: readonly DeviceOperation[]): void {
    releaseHeld(true);
    const since = performance.now();
    let first = 0;
    blockUntil(() => {
      while (first < operations.length && operations[first].settled) first++;
      if (first < operations.length) refuseStalled(operations[first], since);
      return first === operations.length;
    });
  }

  stop(): void {
    const { failure } = this.context;
    const failed = this.pending.filter(({ settled }) => !settled);
    this.links?.board.stop();
    this.#openGates();
    if (!failure) return;
    for (const operation of failed) if (held.delete(operation)) operation.settle(failure);
    // They would otherwise report success for a result made from unspecified data.
    for (const reader of [...this.family.ranks].flatMap(({ pending }) => pending)) {
      const spoilt = failed.some((writer) => writer.batch < reader.batch && readsOutputOf(writer, reader));
      if (spoilt) failBecause(reader, 'reads the output of an operation that failed', failure);
    }
    releaseHeld(false);
  }

  async drain(): Promise<void> {
    for (const operation of [...this.pending]) if (operation.links) withdrawIfUnmatched(operation);
    await Promise.all(this.pending.map((operation) => operation.ended()));
    if (openContexts.has(this.context)) this.catchUp();
  }

  catchUp(): void {
    for (const { runsOn } of [...this.pending]) runsOn?.poll();
    noteFinishedAtLeast(this.context, this.#finished);
  }

  /** After `abort` or at exit, kernels may still be on their way out. What they use is freed once they have gone. */
  release(): void {
    this.#closing = true;
    if (this.pending.length === 0) this.#close();
    else this.stop();
  }

  /** Lets streams past the waits that nothing will end now. */
  #openGates(): void {
    const ended = this.#closing || this.context.failure !== undefined;
    if (ended) this.links?.gates.force();
    for (const { transit, withdrawn, peer, settled } of this.pending) {
      if (withdrawn) this.links?.gates.messages.received[peer].force();
      else if (ended && !settled) transit?.force();
    }
  }

  #close(): void {
    this.#closing = false;
    this.#unguard?.();
    this.links?.close();
    this.family.ranks.delete(this);
    this.siblings[this.context.rank] = undefined;
    if (!this.siblings.some(Boolean)) teams.delete(this.#team);
  }
}
