import type { ErrorCode } from '../errors/collective-error.js';

/** What the ranks and their hub say to each other. */
export interface Message {
  hello?: { rank: number; size: number; who: string };
  /** A rank's part of an exchange, boxed so that it may be undefined; and everybody's. */
  part?: [unknown];
  parts?: unknown[];
  /** Who the exchange is waiting for. */
  missing?: number[];
  error?: { code: ErrorCode; message: string; ranks: readonly number[] };
}
