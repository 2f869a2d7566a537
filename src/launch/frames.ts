import { Deserializer, Serializer } from 'node:v8';

const HEADER_BYTES = 6;

/** A value as bytes, by the rules of structured clone, with its length in front. */
export function encodeFrame(value: unknown): Buffer {
  // Not `v8.serialize`, whose typed arrays come back as views into the message.
  const serializer = new Serializer();
  serializer.writeRawBytes(Buffer.alloc(HEADER_BYTES));
  serializer.writeHeader();
  serializer.writeValue(value);
  const frame = serializer.releaseBuffer();
  frame.writeUIntLE(frame.length, 0, HEADER_BYTES);
  return frame;
}

/** The value in one whole frame. */
export function decodeFrame<T>(frame: Buffer): T {
  const deserializer = new Deserializer(frame.subarray(HEADER_BYTES));
  deserializer.readHeader();
  return deserializer.readValue();
}

/** Returns a function that takes the chunks of a stream of frames and passes on each value. */
export function frameReader<T>(onValue: (value: T) => void): (chunk: Buffer) => void {
  let chunks: Buffer[] = [];
  let held = 0;
  return (chunk) => {
    chunks.push(chunk);
    held += chunk.length;
    while (held >= HEADER_BYTES) {
      const length = Buffer.concat(chunks, HEADER_BYTES).readUIntLE(0, HEADER_BYTES);
      if (held < length) return;
      const bytes = Buffer.concat(chunks);
      chunks = [bytes.subarray(length)];
      held -= length;
      onValue(decodeFrame(bytes.subarray(0, length)));
    }
  };
}
