import { invalid } from '../errors/invalid.js';
import { afterTurn, holdsLoop } from './fairness.js';
import type { Ticket } from './operation.js';

/** What the library knows of a stream. */
export interface StreamState {
  /** What the next operation on it waits for. */
  tail: readonly Ticket[];
  /** The first failure since it was last reported. */
  failure: (() => unknown) | undefined;
}

const states = new WeakMap<Stream, StreamState>();
const points = new WeakMap<StreamEvent, readonly Ticket[]>();

export function stateOf(stream: Stream): StreamState {
  return states.get(stream) as StreamState;
}

async function finished(tickets: readonly Ticket[]): Promise<void> {
  for (const ticket of tickets) {
    const { operation } = ticket;
    if (operation) await new Promise<void>((resolve) => operation.whenRetired(resolve));
  }
  if (holdsLoop()) await afterTurn(undefined);
}

/** A point in a stream, made by {@link Stream.record}. */
export class StreamEvent {
  /** Resolves once the operations before this point have ended. Their failures are the stream's to report. */
  synchronize(): Promise<void> {
    return finished(points.get(this) ?? []);
  }
}

/**
 * Operations given the same `stream` run one after another. They need not be awaited.
 * @example
 * const stream = new Stream();
 * comm.allReduce(a, { stream });
 * other.broadcast(b, { stream });
 * await stream.synchronize();
 */
export class Stream {
  constructor() {
    states.set(this, { tail: [], failure: undefined });
  }

  /** Waits for the operations so far, and rejects with the first failure since the last call. */
  async synchronize(): Promise<void> {
    const state = stateOf(this);
    if (state.tail.some(({ operation }) => operation)) await finished(state.tail);
    else if (holdsLoop()) await afterTurn(undefined);
    const { failure } = state;
    state.failure = undefined;
    if (failure) throw failure();
  }

  /** Marks the point after the operations so far. */
  record(): StreamEvent {
    const event = new StreamEvent();
    points.set(event, stateOf(this).tail);
    return event;
  }

  /** Makes this stream's later operations wait for a point in another. */
  wait(event: StreamEvent): void {
    const point = points.get(event);
    if (!point) throw invalid('event', 'an event made by stream.record()', event);
    const state = stateOf(this);
    state.tail = [...new Set([...state.tail, ...point])].filter(({ operation }) => operation !== undefined);
  }
}
