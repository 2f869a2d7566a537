// Where the replacements that our launcher starts wait, until the survivors grow and give each a seat.
import { setTimeout as delay } from 'node:timers/promises';
import { CollectiveError } from '../errors/collective-error.js';
import { openLocalGate } from '../sockets/gate.js';
import { reachLocal } from '../sockets/reach.js';
import type { Wire } from '../sockets/wire.js';
import type { Limits } from './rendezvous.js';
import { digest } from './route.js';
import { type JobId, parseUniqueId } from './unique-id.js';

export interface Invitation {
  readonly id: string;
  readonly rank: number;
  readonly size: number;
}

const RETRY_MS = 20;

/** The job whose launcher replaces failed ranks, if this is one. */
export function replacingJob(): JobId | undefined {
  const { TSCCL_ID: id, TSCCL_REPLACE: replace } = process.env;
  return id && replace ? parseUniqueId(id, 'TSCCL_ID') : undefined;
}

export function isReplacement(): boolean {
  return replacingJob() !== undefined && process.env.TSCCL_REPLACE === 'newcomer';
}

function lobbyOf({ place }: JobId): string {
  return digest(place, 'lobby');
}

/** Hands out the seats from `first` on, until the result is called. One whose holder leaves is handed out again. */
export async function openLobby(job: JobId, id: string, first: number, size: number): Promise<() => void> {
  const free = Array.from({ length: size - first }, (_, index) => first + index);
  const wires = new Set<Wire<Invitation>>();
  const gate = await openLocalGate<Invitation>(lobbyOf(job), job, (wire) => {
    const rank = free.shift();
    if (rank === undefined) return void wire.socket.destroy();
    wires.add(wire);
    wire.socket.once('close', () => free.push(rank));
    wire.send({ id, rank, size });
  });
  if (!gate) throw new CollectiveError('InvalidUsage', 'Another communicator of this job is growing; let that finish');
  return () => {
    gate.close();
    for (const { socket } of wires) socket.destroy();
  };
}

/** Waits for a seat and takes it with `join`, and waits again if that attempt of the survivors fails. */
export async function awaitInvitation<T>(
  job: JobId,
  { timeout, since = performance.now(), signal }: Limits,
  join: (invitation: Invitation, withdrawn: AbortSignal) => Promise<T>,
): Promise<T> {
  for (; performance.now() - since < timeout; await delay(RETRY_MS)) {
    if (signal?.aborted) throw new CollectiveError('Aborted', 'Joining the job was aborted', { cause: signal.reason });
    const patience = AbortSignal.timeout(1000);
    const wire = await reachLocal<Invitation>(lobbyOf(job), job.secret, patience).catch(() => undefined);
    const invitation = await wire?.receive().catch(() => undefined);
    if (!wire || !invitation) continue;
    const withdrawn = new AbortController();
    wire.socket.once('close', () => setTimeout(() => withdrawn.abort(), 1000).unref());
    try {
      return await join(invitation, signal ? AbortSignal.any([signal, withdrawn.signal]) : withdrawn.signal);
    } catch (error) {
      if (!['RemoteError', 'Timeout', 'Aborted'].includes((error as CollectiveError).code)) throw error;
    } finally {
      wire.socket.destroy();
    }
  }
  const message = `This replacement gave up after ${timeout} ms, since the other ranks did not call grow(); have them, or raise \`timeout\``;
  throw new CollectiveError('Timeout', message);
}
