import type { MeetingSettings } from '../config/settings.js';
import { invalid } from '../errors/invalid.js';
import type { Logger } from '../log/logger.js';
import { type JobId, MAX_LOCAL_RANKS, MAX_RANKS } from './unique-id.js';

/** What a rank goes by while it looks for the others. */
export interface Surroundings extends MeetingSettings {
  readonly log?: Logger;
}

/** A rank's number, and how many ranks there are. */
export interface Seat {
  readonly rank: number;
  readonly size: number;
}

/** Gets a job's id with its launcher's help. Once that has worked, every call gives the same id. */
export type Introduction = (surroundings: Surroundings, signal: AbortSignal) => Promise<JobId>;

/** One rank's place in a job. */
export interface Job extends Seat {
  readonly id: JobId | Introduction;
  /** The other program that started it, for the log. */
  readonly launcher?: string;
  /** Keeps a meeting apart from those of `init`, and from those with another topic. */
  readonly topic?: string;
  /** This rank is a member of the communicator that the job enlarges. */
  readonly grows?: boolean;
}

/** Anything but digits stays text, so that a check can show it as it was typed. */
export function wholeNumber(text: string | undefined): unknown {
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : text;
}

export function checkSize(size: unknown, name: string, most = MAX_LOCAL_RANKS): number {
  if (Number.isInteger(size) && (size as number) >= 1 && (size as number) <= most) return size as number;
  throw invalid(name, `a whole number of ranks from 1 to ${most}`, size);
}

export function checkSeat(rank: unknown, size: unknown, rankName: string, sizeName: string): Seat {
  const seat = { rank: rank as number, size: checkSize(size, sizeName, MAX_RANKS) };
  if (Number.isInteger(rank) && seat.rank >= 0 && seat.rank < seat.size) return seat;
  throw invalid(rankName, `a rank from 0 to ${seat.size - 1}`, rank);
}
