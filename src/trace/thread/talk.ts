// What a rank and a keeper say to each other. The keeper answers every message with the time by the trace's clock.
import { createHash } from 'node:crypto';
import { watchForSilence } from '../../network/thread/heartbeats.js';
import { descriptorOf, type Wire } from '../../sockets/wire.js';
import type { Batch } from './events.js';

export interface Talk {
  readonly rank?: number;
  /** The lengths in bytes of a batch's two parts, which follow as they are. */
  readonly batch?: readonly [text: number, spans: number];
  /** Nothing more will come. */
  readonly done?: true;
  readonly time?: number;
}

/** The name of a keeper's Unix socket, in a job of one node. */
export function gateName(secret: string): string {
  return createHash('sha256').update(`gate ${secret}`).digest('hex');
}

export function sendBatch(wire: Wire<Talk>, { text, spans }: Batch): void {
  const parts = [Buffer.from(text, 'latin1'), Buffer.from(Float64Array.from(spans).buffer)] as const;
  wire.send({ batch: [parts[0].length, parts[1].length] });
  for (const part of parts) wire.write(part);
}

export async function readBatch(wire: Wire<Talk>, [textBytes, spanBytes]: readonly number[]): Promise<Batch> {
  const text = (await wire.read(textBytes)).toString('latin1');
  return { text, spans: new Float64Array(new Uint8Array(await wire.read(spanBytes)).buffer) };
}

/** Closes a TCP connection whose other host stops answering. */
export function closeOnSilence(wire: Wire<Talk>, timeout: number): void {
  if (!wire.socket.remoteAddress) return;
  wire.socket.once(
    'close',
    watchForSilence(descriptorOf(wire), timeout, () => wire.socket.destroy()),
  );
}
