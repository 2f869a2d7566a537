// How NCCL's protocols map to the places where a message's data can travel.
import type { ProtocolName } from '../config/settings.js';
import { Box, Inline } from '../transports/layout.js';

/** The most bytes that the allowed protocols carry in the flag's own lines. */
function besideFlag(protocols: readonly ProtocolName[]): number {
  if (protocols.includes('LL128')) return Inline.LL128;
  return protocols.includes('LL') ? Inline.LL : 0;
}

/** The most bytes that travel inside a mailbox. Simple fills the rest of one, if the lines before are in use. */
export function inlineBytes(protocols: readonly ProtocolName[], mailboxBytes: number): number {
  return protocols.includes('LL128') && protocols.includes('Simple') ? mailboxBytes - Box.Data : besideFlag(protocols);
}

/** The protocol that carries a message of this size. */
export function protocolOf(protocols: readonly ProtocolName[], bytes: number): ProtocolName {
  if (protocols.includes('Simple') && (bytes > besideFlag(protocols) || protocols.length === 1)) return 'Simple';
  return protocols.includes('LL') && (bytes <= Inline.LL || !protocols.includes('LL128')) ? 'LL' : 'LL128';
}
