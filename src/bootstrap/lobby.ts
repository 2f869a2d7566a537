// Where the replacements that our launcher starts wait, until the survivors grow and give each a seat.
import { channel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { CollectiveError } from '../errors/collective-error.js';
import { openLocalGate } from '../sockets/gate.js';
import { reachLocal } from '../sockets/reach.js';
import type { Wire } from '../sockets/wire.js';
import { attempts } from './attempts.js';
import { type Limits, MAX_TIMER_MS } from './rendezvous.js';
import { digest } from './route.js';
import { type JobId, parseUniqueId } from './unique-id.js';

interface Invitation {
  readonly id: string;
  readonly rank: number;
  readonly size: number;
}

/** The shortest and the longest pause between a replacement's calls at the lobby. */
const RETRY_MS = [5, 200];
/** A seat that is withdrawn may be one that has just been taken, so its holder gets this long to find out. */
const WITHDRAWAL_MS = 250;

/** The launcher listens here, for it must not end a replacement that has a seat. */
const launcher = channel('tsccl:report');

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

/** Hands out the seats from `first` on, until `signal`. One whose holder leaves is handed out again. */
export async function openLobby(job: JobId, first: Invitation, signal: AbortSignal): Promise<void> {
  const free = Array.from({ length: first.size - first.rank }, (_, index) => first.rank + index);
  const wires = new Set<Wire<Invitation>>();
  const invite = (wire: Wire<Invitation>) => {
    const rank = free.shift();
    if (rank === undefined) return void wire.socket.destroy();
    wires.add(wire);
    wire.socket.once('close', () => free.push(rank));
    wire.send({ ...first, rank });
  };
  // Another communicator may be growing, or the lobby's last host may still be dying.
  for await (const _ of attempts(signal)) {
    const gate = await openLocalGate(lobbyOf(job), job, invite);
    if (!gate) continue;
    if (!signal.aborted) await once(signal, 'abort');
    gate.close();
    for (const { socket } of wires) socket.destroy();
  }
}

/** Waits for a seat and takes it with `join`, and waits again if that attempt of the survivors fails. */
export async function awaitInvitation<T>(
  job: JobId,
  { timeout, signal }: Limits,
  join: (invitation: Invitation, withdrawn: AbortSignal) => Promise<T>,
): Promise<T> {
  const over = new AbortController();
  const stop = () => over.abort();
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop);
  const timer = timeout <= MAX_TIMER_MS ? setTimeout(stop, timeout) : undefined;
  try {
    for await (const _ of attempts(over.signal, ...RETRY_MS)) {
      const wire = await reachLocal<Invitation>(lobbyOf(job), job.secret, over.signal).catch(() => undefined);
      const seated = wire && (await takeSeat(wire, over.signal, join));
      if (seated) return seated;
    }
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', stop);
  }
  if (signal?.aborted) throw new CollectiveError('Aborted', 'Joining the job was aborted', { cause: signal.reason });
  const message = `This replacement gave up after ${timeout} ms, since the other ranks did not call grow(); have them, or raise \`timeout\``;
  throw new CollectiveError('Timeout', message);
}

async function takeSeat<T>(
  wire: Wire<Invitation>,
  signal: AbortSignal,
  join: (invitation: Invitation, withdrawn: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const withdrawn = new AbortController();
  const leave = () => wire.socket.destroy();
  wire.socket.once('close', () => setTimeout(() => withdrawn.abort(), signal.aborted ? 0 : WITHDRAWAL_MS).unref());
  signal.addEventListener('abort', leave);
  try {
    const invitation = await wire.receive().catch(() => undefined);
    if (!invitation) return undefined;
    launcher.publish({ kind: 'seats', change: 1 });
    return await join(invitation, withdrawn.signal);
  } catch (error) {
    launcher.publish({ kind: 'seats', change: -1 });
    if (['RemoteError', 'Timeout', 'Aborted'].includes((error as CollectiveError).code)) return undefined;
    throw error;
  } finally {
    signal.removeEventListener('abort', leave);
    leave();
  }
}
