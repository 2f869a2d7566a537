import { attempts } from '../bootstrap/attempts.js';
import { Hub } from '../bootstrap/hub.js';
import { Rendezvous } from '../bootstrap/rendezvous.js';
import type { JobId } from '../bootstrap/unique-id.js';
import { CollectiveError } from '../errors/collective-error.js';

/** Stands in for a rank that has exited, until `signal`, so that an `init` which needs it fails instead of waiting. */
export function announceAbsence(id: JobId, rank: number, size: number, signal: AbortSignal): void {
  if (signal.aborted) return;
  const job = { id, rank, size };
  const message = `Rank ${rank} exited without making this call to init(); every rank must make it`;
  const error = new CollectiveError('RemoteError', message, { ranks: [rank] });

  // This hub answers the ranks that come later,
  const hub = new Hub(size);
  const listen = async () => {
    for await (const _ of attempts(signal)) if (await hub.listen(job.id)) return;
  };
  listen().catch(() => {});
  hub.fail({ code: error.code, message, ranks: error.ranks });
  signal.addEventListener('abort', () => hub.close());
  if (rank === 0) return;
  // once rank 0, which may be waiting with its own, has been told to give that up.
  Rendezvous.join(job, { timeout: Infinity, signal }).then(
    (rendezvous) => rendezvous.close(error),
    () => {},
  );
}
