// What the launchers have in common.
import type { MeetingSettings } from '../../config/settings.js';
import { CollectiveError } from '../../errors/collective-error.js';
import { isLoopback } from '../../sockets/interfaces.js';
import type { Route } from '../route.js';
import { checkSeat, type Introduction, type Job, type Seat, wholeNumber } from '../seat.js';
import { idAt, type JobId } from '../unique-id.js';

export interface Launcher {
  /** Its value of `TSCCL_LAUNCHER`. */
  readonly name: MeetingSettings['launcher'];
  /** Whether the environment says that it started this process. */
  detect(): boolean;
  job(settings: MeetingSettings): Job;
}

/** A variable without which the job cannot form. */
export function required(name: string, advice = 'pass it on to every rank'): string {
  const text = process.env[name];
  if (text) return text;
  const message = `A launcher started this process, but ${name} is not set; ${advice}, or set TSCCL_LAUNCHER=none to run alone`;
  throw new CollectiveError('InvalidUsage', message);
}

/** Reads a rank and a size from the variables with these names. */
export function seatOf(rank: string, size: string, advice?: string): Seat {
  return checkSeat(wholeNumber(required(rank)), wholeNumber(required(size, advice)), rank, size);
}

const ids = new Map<string, Promise<JobId>>();

/** Introduces the job with this name only once in this thread, unless that fails. */
export function remembered(name: string, introduce: Introduction): Introduction {
  return (surroundings, signal) => {
    const again = () => introduce(surroundings, signal);
    const id = ids.get(name)?.catch(again) ?? again();
    ids.set(name, id);
    return id;
  };
}

/** For ranks on one machine, whose launcher carries no secret. `name` tells the job from the user's others. */
export function amongOneUser(seat: Seat, name: string): Introduction {
  return remembered(name, async (_, signal) => (await import('./same-user.js')).shareWithSameUser(seat, name, signal));
}

export function requireSecret({ secret }: MeetingSettings): string {
  if (secret) return secret;
  throw new CollectiveError(
    'InvalidUsage',
    'The ranks are on several machines, and their launcher has no private way to give them a secret. ' +
      'Set TSCCL_SECRET to the same value for every rank, such as one from `openssl rand -hex 32`',
  );
}

/** For ranks that all know where rank 0 is. */
export function meetAt(route: Route, seat: Seat, settings: MeetingSettings, name?: string): Job['id'] {
  const oneMachine = seat.size === 1 || (!settings.secret && route.addresses.every(isLoopback));
  return oneMachine ? amongOneUser(seat, `${route.ports} ${name}`) : idAt(route, requireSecret(settings), name);
}
