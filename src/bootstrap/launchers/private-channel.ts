import { routeTo } from '../route.js';
import type { Introduction, Seat } from '../seat.js';
import { formatId, localId, parseUniqueId } from '../unique-id.js';
import { remembered } from './launcher.js';

/** Gives every rank the text that rank 0 passes, by a way that only the job can read. It works once in a process. */
type Broadcast = (text: string | undefined) => Promise<string>;

/** Rank 0 makes the id, secret included, and the launcher carries it to the others. */
export function overPrivateChannel({ rank, size }: Seat, oneMachine: boolean, broadcast: Broadcast): Introduction {
  return remembered('private channel', async (surroundings) => {
    if (rank > 0) return parseUniqueId(await broadcast(undefined), "the launcher's id");
    let id = localId();
    if (!oneMachine) {
      const { commId } = surroundings;
      const { openForGood } = await import('../entrance.js');
      id = { ...id, route: commId ? routeTo(commId) : await openForGood({ id, size }, surroundings) };
    }
    await broadcast(formatId(id));
    return id;
  });
}
