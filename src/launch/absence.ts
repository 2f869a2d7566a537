import { Hub } from '../bootstrap/hub.js';
import { Rendezvous } from '../bootstrap/rendezvous.js';
import { parseUniqueId } from '../bootstrap/unique-id.js';
import { CollectiveError } from '../errors/collective-error.js';

/** Stands in for a rank that has exited, until `signal`, so that an `init` which needs it fails instead of waiting. */
export function announceAbsence(id: string, rank: number, size: number, signal: AbortSignal): void {
  if (signal.aborted) return;
  const job = { id: parseUniqueId(id, 'id'), rank, size };
  const message = `Rank ${rank} exited without making this call to init(); every rank must make it`;
  const error = new CollectiveError('RemoteError', message, { ranks: [rank] });

  // This hub answers the ranks that come later,
  const hub = new Hub(size);
  hub.listen(job.id).catch(() => {});
  hub.fail({ code: error.code, message, ranks: error.ranks });
  signal.addEventListener('abort', () => hub.close());
  if (rank === 0) return;
  // unless rank 0 is already waiting with its own.
  Rendezvous.join(job, { timeout: Infinity, signal }).then(
    (rendezvous) => rendezvous.close(error),
    () => {},
  );
}
