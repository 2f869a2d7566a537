import { Stream, StreamEvent } from '../communicator/stream.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { type Gpu, StreamKind } from './gpu.js';
import { heldOn } from './held.js';
import { Timeline } from './timeline.js';

/** A point in a device's stream, made by {@link DeviceStream.record}. */
export class DeviceEvent extends StreamEvent {
  /** @internal */
  readonly timeline: Timeline;
  /** @internal */
  readonly point: number;

  /** @internal */
  constructor(timeline: Timeline) {
    super();
    this.timeline = timeline;
    this.point = timeline.gpu.use(() => timeline.mark());
  }

  /** Resolves once everything before this point has ended, your own kernels included. */
  override synchronize(): Promise<void> {
    return this.timeline.reach(this.point);
  }
}

/** A CUDA or HIP stream. Get one from `device.createStream()`, `device.wrapStream()` or `device.stream`. */
export class DeviceStream extends Stream implements Disposable {
  /** The `CUstream` or `hipStream_t`, for launching your own kernels. */
  readonly handle: bigint;
  readonly #timeline: Timeline;
  readonly #owned: boolean;
  #disposed = false;

  /** @internal */
  constructor(timeline: Timeline, owned: boolean) {
    super();
    this.handle = BigInt(timeline.handle);
    this.#timeline = timeline;
    this.#owned = owned;
  }

  /** @internal */
  get timeline(): Timeline {
    if (this.#disposed) throw new CollectiveError('InvalidUsage', '`stream` has been disposed');
    return this.#timeline;
  }

  /** Waits for everything in the stream so far, and rejects with the first operation to fail since the last call. */
  override async synchronize(): Promise<void> {
    const { timeline } = this;
    await Promise.all([new DeviceEvent(timeline).synchronize(), ...heldOn(timeline).map((held) => held.ended())]);
    return super.synchronize();
  }

  /** Marks the point after everything in the stream so far. */
  override record(): DeviceEvent {
    const [held] = heldOn(this.timeline);
    if (held) throw held.inTheWay('record an event');
    return new DeviceEvent(this.timeline);
  }

  /** Makes what is put in this stream from now on wait for a point in another, on any device. */
  override wait(event: DeviceEvent): void {
    if (!(event instanceof DeviceEvent)) throw invalid('event', "an event made by a device stream's record()", event);
    const { timeline } = this;
    timeline.gpu.use(() => timeline.awaitPoint(event.timeline, event.point));
  }

  /** Gives back a stream made by `createStream`, once its work has ended. The default stream stays usable. */
  [Symbol.dispose](): void {
    if (this.#disposed || this === defaults.get(this.#timeline.gpu)) return;
    this.#disposed = true;
    if (this.#owned) this.#timeline.close();
  }
}

const defaults = new Map<Gpu, DeviceStream>();

export function defaultStream(gpu: Gpu): DeviceStream {
  const stream = defaults.get(gpu) ?? new DeviceStream(new Timeline(gpu, StreamKind.Default), false);
  defaults.set(gpu, stream);
  return stream;
}

/** Checks a `stream` option. */
export function streamOn(gpu: Gpu, stream: unknown): DeviceStream {
  if (stream === undefined) return defaultStream(gpu);
  if (stream instanceof DeviceStream && stream.timeline.gpu === gpu) return stream;
  throw invalid('stream', `a stream of device ${gpu.index}, from createStream() or wrapStream()`, stream);
}
