import type { Wire } from '../../sockets/wire.js';
import type { Notice } from '../notices.js';

/** What network threads say to each other. The first message says what the connection is for. */
export interface Talk {
  /** It relays notices, and this rank made it. */
  relay?: number;
  /** It is to become a link's socket. */
  link?: { comm: number; channel: number; rank: number };
  accepted?: boolean;
  notices?: Notice[];
  ping?: true;
  pong?: true;
}

/** Connects to a rank of the endpoint. The error has `refused` if that rank is not listening. */
export type Reach = (rank: number, signal: AbortSignal) => Promise<Wire<Talk>>;

/** Whether a connection failed because this process is out of descriptors. */
export function isOwnFault(error: unknown): boolean {
  return /\bE[MN]FILE\b/.test((error as Error).message);
}
