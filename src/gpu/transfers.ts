// Copies between the caller's memory and a device. They pass through pinned memory, or the driver would block.
import { addressOf } from '../os/libc.js';
import { memcpy, PAGE } from '../os/pages.js';
import { givePinned, takePinned } from './pinned.js';
import type { Timeline, Waiter } from './timeline.js';

/** `enqueue` gets the pinned address, and so does `finish`, once the stream has passed what that enqueued. */
function through(
  timeline: Timeline,
  bytes: number,
  enqueue: (pinned: number) => void,
  finish: (error: Error | undefined, pinned: number) => void,
): void {
  const { gpu } = timeline;
  timeline.makeRoom();
  const pinned = takePinned(gpu, bytes);
  gpu.use(() => {
    if (bytes > 0) enqueue(pinned.address);
    timeline.after(timeline.mark(1), (error) => {
      finish(error, pinned.address);
      givePinned(gpu, pinned);
    });
  });
}

export function upload(timeline: Timeline, target: number, source: Uint8Array, done: Waiter): void {
  const enqueue = (pinned: number) => {
    memcpy(pinned, addressOf(source.buffer, source.byteOffset), source.length);
    timeline.gpu.driver.upload(target, pinned, source.length, timeline.handle);
  };
  through(timeline, source.length, enqueue, (error) => done(error));
}

export function download(timeline: Timeline, target: ArrayBuffer, source: number, done: Waiter): void {
  const bytes = target.byteLength;
  const enqueue = (pinned: number) => timeline.gpu.driver.download(pinned, source, bytes, timeline.handle);
  through(timeline, bytes, enqueue, (error, pinned) => {
    if (bytes > 0) memcpy(addressOf(target), pinned, bytes);
    done(error);
  });
}

export function duplicate(timeline: Timeline, target: number, source: number, bytes: number, done: Waiter): void {
  timeline.makeRoom();
  timeline.gpu.use((driver) => {
    if (bytes > 0) driver.copy(target, source, bytes, timeline.handle);
    timeline.after(timeline.mark(1), done);
  });
}

/** Uploads a page of the pattern, and doubles that on the device. */
export function repeat(timeline: Timeline, target: number, bytes: number, pattern: Uint8Array, done: Waiter): void {
  const { driver } = timeline.gpu;
  const seed = Buffer.alloc(Math.min(bytes, PAGE), pattern);
  const enqueue = (pinned: number) => {
    memcpy(pinned, addressOf(seed.buffer), seed.length);
    driver.upload(target, pinned, seed.length, timeline.handle);
    for (let filled = seed.length; filled < bytes; filled *= 2) {
      driver.copy(target + filled, target, Math.min(filled, bytes - filled), timeline.handle);
    }
  };
  through(timeline, seed.length, enqueue, (error) => done(error));
}
