import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, isIP, type NetConnectOpts } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { socketPath } from './gate.js';
import { respond } from './handshake.js';
import { formatAddress, ownLast, withZones } from './interfaces.js';
import { Wire } from './wire.js';

/** The start that an address has on the next. */
const STAGGER_MS = 200;
/** Long enough for the kernel to ask four times. */
const CONNECT_MS = 8000;
const MAX_PAUSE_MS = 500;
/** A gate greets at once, so a listener that closes this often without a word is something else. */
const MAX_SILENT_CLOSES = 3;

/** What can happen at an address, besides an error of the system. */
const OUTCOMES = {
  untried: 'not tried',
  silent: 'no answer',
  slow: 'connected, but no answer to the handshake',
  denied: 'has another secret',
  foreign: 'another program listens there',
  ECONNREFUSED: 'connection refused',
  ENETUNREACH: 'no route to that network',
  EHOSTUNREACH: 'no route to that host',
  ENOTFOUND: 'the name does not resolve',
} as Record<string, string>;
const REFUSALS = ['denied', 'foreign', 'ECONNREFUSED'];
/** These say nothing about the other side. */
const UNUSABLE = ['ENETUNREACH', 'EADDRNOTAVAIL', 'EAFNOSUPPORT', 'EINVAL'];

interface Attempt {
  readonly label: string;
  readonly target: NetConnectOpts;
  outcome: string;
}

interface ReachOptions {
  /** Addresses or names, best first. A link-local address without a zone is tried on every link. */
  readonly addresses: readonly string[];
  readonly port: number;
  /** Any gate with this secret will do, so give each its own where it matters which one answers. */
  readonly secret: string;
  readonly signal?: AbortSignal;
}

/** No address led to a gate with the secret. The message lists each, with what happened there. */
export class ReachError extends Error {
  /** Whether the best address that can be used from here showed that nothing of this job listens there. */
  readonly refused: boolean;
  /** Whether that address has a gate with another secret. */
  readonly denied: boolean;

  constructor(attempts: readonly Attempt[]) {
    const account = attempts.map(({ label, outcome }) => `${label} (${OUTCOMES[outcome] ?? outcome})`);
    super(account.join(', ') || 'no address');
    const outcome = attempts.find(({ outcome }) => !UNUSABLE.includes(outcome))?.outcome ?? '';
    this.refused = REFUSALS.includes(outcome);
    this.denied = outcome === 'denied';
  }
}

/** Connects and shakes hands once. */
async function call<M>(attempt: Attempt, secret: string, signal: AbortSignal): Promise<Wire<M> | undefined> {
  const wire = new Wire<M>(connect({ ...attempt.target, noDelay: true }));
  const { socket } = wire;
  const hangUp = () => socket.destroy(new Error('Given up'));
  signal.addEventListener('abort', hangUp);
  // If this thread was held up, the connection may be there and not yet seen.
  const deadline = setTimeout(() => setImmediate(() => socket.connecting && hangUp()), CONNECT_MS);
  try {
    attempt.outcome = 'silent';
    await once(socket, 'connect');
    attempt.outcome = 'slow';
    const answer = await respond(wire, secret);
    signal.throwIfAborted();
    attempt.outcome = answer;
    if (answer === 'proven') return wire;
  } catch (error) {
    if (!signal.aborted) attempt.outcome = (error as NodeJS.ErrnoException).code ?? attempt.outcome;
  } finally {
    clearTimeout(deadline);
    signal.removeEventListener('abort', hangUp);
  }
  socket.destroy();
  return undefined;
}

/** Calls again while a gate drops the handshake, as it does when this side is slow or many call at once. */
async function persist<M>(attempt: Attempt, secret: string, signal: AbortSignal): Promise<Wire<M> | undefined> {
  let closes = 0;
  for (let pause = 2; !signal.aborted; pause = Math.min(pause * 2, MAX_PAUSE_MS)) {
    const wire = await call<M>(attempt, secret, signal);
    if (!['dropped', 'closed', 'ECONNRESET', 'EAGAIN'].includes(attempt.outcome)) return wire;
    if (attempt.outcome === 'closed' && ++closes === MAX_SILENT_CLOSES) {
      attempt.outcome = 'foreign';
      break;
    }
    attempt.outcome = 'slow';
    await delay(pause * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
  }
  return undefined;
}

async function race<M>(attempts: Attempt[], secret: string, signal: AbortSignal | undefined): Promise<Wire<M>> {
  const stops: AbortController[] = [];
  const running: Promise<void>[] = [];
  let winner: Wire<M> | undefined;
  const stopAll = () => {
    for (const stop of stops) stop.abort();
  };
  signal?.addEventListener('abort', stopAll);
  for (const attempt of attempts.filter(({ outcome }) => outcome === 'untried')) {
    if (winner || signal?.aborted) break;
    const stop = new AbortController();
    stops.push(stop);
    const ended = persist<M>(attempt, secret, stop.signal).then((wire) => {
      if (winner) wire?.socket.destroy();
      winner ??= wire;
      if (winner) stopAll();
    });
    running.push(ended);
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, STAGGER_MS);
      ended.then(() => resolve(clearTimeout(timer)));
    });
  }
  await Promise.all(running);
  signal?.removeEventListener('abort', stopAll);
  if (winner) return winner;
  throw new ReachError(attempts);
}

async function attemptsAt(address: string, port: number): Promise<Attempt[]> {
  const at = (host: string, outcome = 'untried') => ({
    label: formatAddress(host, port),
    target: { host, port },
    outcome,
  });
  try {
    const hosts = isIP(address) ? [address] : (await lookup(address, { all: true })).map(({ address }) => address);
    return hosts.flatMap(withZones).map((host) => at(host));
  } catch {
    return [at(address, 'ENOTFOUND')];
  }
}

/**
 * Tries each address once, and gives the first that proves the secret. One that does not answer is given 8 s; one
 * that has accepted, whose process may be stopped, as long as `signal` allows.
 * @throws {@link ReachError}, also when `signal` aborts.
 */
export async function reach<M>({ addresses, port, secret, signal }: ReachOptions): Promise<Wire<M>> {
  const attempts = (await Promise.all(ownLast(addresses).map((address) => attemptsAt(address, port)))).flat();
  const wire = await race<M>(attempts, secret, signal);
  // The gate may have opened just after a better address refused, and the job would keep to the worse one.
  const better = attempts.slice(
    0,
    attempts.findIndex(({ outcome }) => outcome === 'proven'),
  );
  const again = better.filter(({ outcome }) => outcome === 'ECONNREFUSED');
  if (again.length === 0) return wire;
  for (const attempt of again) attempt.outcome = 'untried';
  const second = await race<M>(again, secret, signal).catch(() => wire);
  if (second !== wire) wire.socket.destroy();
  return second;
}

/** The same for a gate on a Unix socket. */
export function reachLocal<M>(name: string, secret: string, signal?: AbortSignal): Promise<Wire<M>> {
  return race([{ label: 'this machine', target: { path: socketPath(name) }, outcome: 'untried' }], secret, signal);
}
