// Each side proves that it knows the secret without sending it:
//   listener: greeting (a mark and a nonce)    caller: nonce, proof    listener: proof, or zeros
import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Wire } from './wire.js';

const MARK = Buffer.from('tsccl\0\0\x01');
/** The length of the greeting, of the caller's nonce and of a proof. */
const PART_BYTES = 32;
/** What each side sends. */
export const HANDSHAKE_BYTES = 2 * PART_BYTES;

/** How a call ended. `dropped` is after a greeting, and `closed` before one. */
type Answer = 'proven' | 'denied' | 'foreign' | 'dropped' | 'closed';

/** The side is part of it, so neither side's proof can be sent back as the other's. */
function proof(secret: string, side: 'caller' | 'listener', greeting: Buffer, nonce: Buffer): Buffer {
  return createHmac('sha256', secret).update(side).update(greeting).update(nonce).digest();
}

/** The listener's half. Says whether the caller knows the secret; rejects if it leaves. */
export async function challenge(wire: Wire, secret: string): Promise<boolean> {
  const greeting = Buffer.concat([MARK, randomBytes(PART_BYTES - MARK.length)]);
  wire.write(greeting);
  const nonce = await wire.read(PART_BYTES);
  const proven = timingSafeEqual(await wire.read(PART_BYTES), proof(secret, 'caller', greeting, nonce));
  wire.write(proven ? proof(secret, 'listener', greeting, nonce) : Buffer.alloc(PART_BYTES));
  return proven;
}

/** The caller's half. It sends nothing to a listener that is not tsccl's. */
export async function respond(wire: Wire, secret: string): Promise<Answer> {
  let ending: Answer = 'closed';
  try {
    if (!MARK.equals(await wire.read(MARK.length))) return 'foreign';
    ending = 'dropped';
    const greeting = Buffer.concat([MARK, await wire.read(PART_BYTES - MARK.length)]);
    const nonce = randomBytes(PART_BYTES);
    wire.write(Buffer.concat([nonce, proof(secret, 'caller', greeting, nonce)]));
    const proven = timingSafeEqual(await wire.read(PART_BYTES), proof(secret, 'listener', greeting, nonce));
    return proven ? 'proven' : 'denied';
  } catch {
    return ending;
  }
}
