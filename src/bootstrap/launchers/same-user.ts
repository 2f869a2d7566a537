// On one machine the kernel says who is at the other end of a Unix socket, which makes that a private channel.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { CollectiveError } from '../../errors/collective-error.js';
import { isSameUser } from '../../os/descriptor-box.js';
import { socketPath } from '../../sockets/gate.js';
import { descriptorOf, Wire } from '../../sockets/wire.js';
import { attempts } from '../attempts.js';
import { digest } from '../route.js';
import type { Seat } from '../seat.js';
import { formatId, type JobId, localId, parseUniqueId } from '../unique-id.js';

const isOurs = (socket: Socket) => isSameUser(descriptorOf({ socket }));

/** Hands out a new id until every rank has it. A later program in the same job then gets one of its own. */
async function handOut(path: string, size: number): Promise<JobId> {
  const id = localId();
  const served = new Set([0]);
  const server = createServer(async (socket) => {
    if (!isOurs(socket)) return void socket.destroy();
    const wire = new Wire<string | number>(socket.unref());
    wire.send(formatId(id));
    served.add(Number(await wire.receive().catch(() => 0)));
    if (served.size === size) server.close();
    socket.destroy();
  });
  await once(server.listen({ path, exclusive: true }).unref(), 'listening').catch((cause) => {
    const message = 'Another process on this machine is rank 0 of this job; give each job a port of its own';
    throw new CollectiveError('InvalidUsage', message, { ranks: [0], cause });
  });
  server.on('error', () => {});
  return id;
}

async function ask(path: string, rank: number, signal: AbortSignal): Promise<string | undefined> {
  const wire = new Wire<string | number>(connect(path));
  const hangUp = () => wire.socket.destroy(new Error('Given up'));
  signal.addEventListener('abort', hangUp);
  try {
    if (!(await once(wire.socket, 'connect').catch(() => false))) return undefined;
    if (!isOurs(wire.socket)) {
      throw new CollectiveError('InvalidUsage', "Another user holds this job's socket; give the job another port");
    }
    const text = await wire.receive().catch(() => undefined);
    wire.send(rank);
    return text as string | undefined;
  } finally {
    signal.removeEventListener('abort', hangUp);
    wire.socket.destroySoon();
  }
}

/** Rank 0 makes an id, and gives it only to processes of its own user. */
export async function shareWithSameUser({ rank, size }: Seat, name: string, signal: AbortSignal): Promise<JobId> {
  const path = socketPath(`user-${digest(name, process.geteuid?.())}`);
  if (rank === 0) return handOut(path, size);
  for await (const _ of attempts(signal)) {
    const text = await ask(path, rank, signal);
    if (text) return parseUniqueId(text, "rank 0's id");
  }
  throw signal.reason;
}
