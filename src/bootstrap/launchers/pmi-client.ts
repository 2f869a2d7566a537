// PMI-1: one line of `name=value` words each way, in turns.
import { constants, fstatSync, readFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { CollectiveError } from '../../errors/collective-error.js';
import { Wire } from '../../sockets/wire.js';

const MAX_LINE_BYTES = 4096;
/** Slurm reads at most 1,024 bytes of a request. */
const MAX_PIECE = 512;
const MAX_PIECES = 256;
/** Follows the last piece. */
const END = '.';

/** Node's own sockets never block, so one that does was inherited. */
function isInherited(fd: number): boolean {
  try {
    const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8'))?.[1] as string;
    return fstatSync(fd).isSocket() && (Number.parseInt(flags, 8) & constants.O_NONBLOCK) === 0;
  } catch {
    return false;
  }
}

/** The launcher's socket. It does not keep the thread alive. */
export function inheritedSocket(fd: string): Socket {
  if (isInherited(Number(fd))) return new Socket({ fd: Number(fd) }).unref();
  throw new CollectiveError(
    'InvalidUsage',
    `PMI_FD is ${fd}, but that is not the launcher's socket. Wrappers such as npx, npm run, tsx and node --test close it, ` +
      'so have the launcher start node itself; and only one thread of a process can use it',
  );
}

function failed(problem: string): CollectiveError {
  return new CollectiveError('SystemError', `The launcher's PMI server ${problem}`);
}

async function readLine(wire: Wire): Promise<string> {
  let line = '';
  while (line.length < MAX_LINE_BYTES) {
    const byte = await wire.read(1).catch(() => Promise.reject(failed('has gone')));
    if (byte[0] === 0x0a) return line;
    line += byte.toString('latin1');
  }
  throw failed(`sent a line of more than ${MAX_LINE_BYTES} bytes`);
}

/** Gives every rank the text that rank 0 passes, which has no space, `=` or full stop. Then ends the use of PMI. */
export async function broadcastByPmi(socket: Socket, text: string | undefined): Promise<string> {
  const wire = new Wire(socket);
  // No error shows a request or a reply, which may hold the secret.
  const ask = async (command: string, expected: string, words = '') => {
    wire.write(`cmd=${command}${words && ` ${words}`}\n`);
    const reply = new Map((await readLine(wire)).split(' ').map((word) => word.split('=', 2) as [string, string]));
    if (reply.get('cmd') !== expected || (reply.get('rc') ?? '0') !== '0') throw failed(`refused \`${command}\``);
    return reply;
  };
  try {
    await ask('init', 'response_to_init', 'pmi_version=1 pmi_subversion=1');
    const longest = Number((await ask('get_maxes', 'maxes')).get('vallen_max')) - 1;
    const store = (await ask('get_my_kvsname', 'my_kvsname')).get('kvsname');
    if (!(longest >= 16 && store)) throw failed('has no store that can be used');
    const key = (index: number) => `kvsname=${store} key=tsccl${index}`;

    let whole = text === undefined ? '' : text + END;
    const step = Math.min(longest, MAX_PIECE);
    for (let index = 0; index * step < whole.length; index++) {
      await ask('put', 'put_result', `${key(index)} value=${whole.slice(index * step, (index + 1) * step)}`);
    }
    await ask('barrier_in', 'barrier_out');
    for (let index = 0; !whole.endsWith(END); index++) {
      if (index === MAX_PIECES) throw failed('gave a value with no end');
      whole += (await ask('get', 'get_result', key(index))).get('value') ?? '';
    }
    // Hydra kills the job if a process that has spoken ends without this.
    await ask('finalize', 'finalize_ack');
    return whole.slice(0, -END.length);
  } finally {
    socket.destroy();
  }
}
