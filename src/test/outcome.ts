import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks } from '../errors/ranks.js';
import { errorOfFailure, type Failure } from '../launch/failure.js';
import { describeThrown, isEcho, reviveThrown, type Thrown } from '../launch/thrown.js';

/** How a test ended on one rank. */
export type Outcome =
  | { readonly kind: 'passed' }
  | { readonly kind: 'skipped'; readonly reason: string }
  | { readonly kind: 'failed'; readonly thrown: Thrown; readonly time: number }
  | { readonly kind: 'timedOut'; readonly time: number }
  /** It left the test because of another rank. */
  | { readonly kind: 'interrupted' };

/** How a test ended as a whole. */
export type Verdict =
  | { readonly status: 'passed' }
  | { readonly status: 'skipped'; readonly reason: string }
  | { readonly status: 'failed'; readonly error: Error };

/** Thrown to take a rank out of a test's body. */
export class Leave extends Error {
  readonly outcome: Outcome;

  constructor(outcome: Outcome) {
    super(outcome.kind === 'skipped' ? outcome.reason : 'The test has ended');
    this.outcome = outcome;
  }
}

/** A clock that all processes of a machine share. */
const now = () => Number(process.hrtime.bigint());

export function failedWith(error: unknown): Outcome {
  return { kind: 'failed', thrown: describeThrown(error), time: now() };
}

export function timedOut(): Outcome {
  return { kind: 'timedOut', time: now() };
}

/** Whether a rank failed for a reason of its own. */
export function isOwnFailure(outcome: Outcome | undefined): boolean {
  return outcome?.kind === 'failed' && !isEcho(outcome.thrown);
}

/** The rank's own error, with the rank in front of its message. */
function errorOfRank(rank: number, thrown: Thrown): Error {
  const message = `rank ${rank}: ${thrown.message}`;
  const firstFrame = thrown.stack.search(/\n +at /);
  const frames = firstFrame < 0 ? '' : thrown.stack.slice(firstFrame);
  return reviveThrown({ ...thrown, message, stack: `${thrown.name}: ${message}${frames}` });
}

/**
 * Finds the one cause of a test's end among its effects on the other ranks.
 * @param outcomes By rank; undefined for a rank that gave none.
 * @param crash How a rank died, if that came before any failure.
 */
export function judge(outcomes: readonly (Outcome | undefined)[], timeout: number, crash?: Failure): Verdict {
  const fail = (error: Error) => ({ status: 'failed', error }) as const;
  const ranksThat = (kind?: Outcome['kind']) =>
    outcomes.flatMap((outcome, rank) => (outcome?.kind === kind ? [rank] : []));
  const failures = outcomes
    .flatMap((outcome, rank) => (outcome?.kind === 'failed' ? [{ rank, ...outcome }] : []))
    .sort((a, b) => a.time - b.time);

  if (crash) return fail(crash.thrown ? errorOfRank(crash.rank, crash.thrown) : errorOfFailure(crash));
  const own = failures.find(isOwnFailure);
  if (own && !outcomes.some((outcome) => outcome?.kind === 'timedOut' && outcome.time < own.time)) {
    return fail(errorOfRank(own.rank, own.thrown));
  }

  const late = ranksThat('timedOut');
  const silent = ranksThat(undefined);
  const echo = failures.at(0);
  if (late.length > 0 || (silent.length > 0 && !echo)) {
    const who = [
      late.length > 0 && `${formatRanks(late)} had not finished`,
      silent.length > 0 && `${formatRanks(silent)} did not respond`,
    ];
    const message = `Timed out after ${timeout} ms: ${who.filter(Boolean).join(', and ')}`;
    return fail(new CollectiveError('Timeout', message, { ranks: [...late, ...silent] }));
  }
  if (echo) return fail(errorOfRank(echo.rank, echo.thrown));
  if (ranksThat('interrupted').length > 0) {
    const message = `The test was interrupted on ${formatRanks(ranksThat('interrupted'))}`;
    return fail(new CollectiveError('Aborted', message));
  }
  const skip = outcomes.find((outcome) => outcome?.kind === 'skipped');
  return skip ? { status: 'skipped', reason: skip.reason } : { status: 'passed' };
}
