// Cuts this process off from the network for good, with nothing but what any user may do to a process of their own.
import { readdirSync } from 'node:fs';
import { constants } from 'node:os';
import { addressOf, bind, check } from './libc.js';

const [AF_INET, AF_INET6] = [2, 10];
const [SOL_SOCKET, SO_ATTACH_FILTER, SO_ACCEPTCONN, SO_DOMAIN] = [1, 26, 30, 39];
const [SHUT_WR, SHUT_RDWR] = [1, 2];
const PR_SET_NO_NEW_PRIVS = 38;
const [SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC] = [1, 1];
const [SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW] = [0x5_0000, 0x7fff_0000];
const [SYS_SOCKET, SYS_SECCOMP] = process.arch === 'arm64' ? [198, 277] : [41, 317];
/** Classic BPF, and where it finds a system call's number and first argument. */
const [LOAD, JUMP_IF_EQUAL, RETURN] = [0x20, 0x15, 0x06];
const [NUMBER, FIRST_ARGUMENT] = [0, 16];

const prctl = bind<[number, number, number, number, number]>('int prctl(int, long, long, long, long)');
const syscall = bind<[number, number, number, Uint8Array]>('long syscall(long, long, long, void *)');
const shutdown = bind<[number, number]>('int shutdown(int, int)');
const setsockopt = bind<[number, number, number, Uint8Array, number]>('int setsockopt(int, int, int, void *, int)');
const getsockopt = bind<[number, number, number, Int32Array, Int32Array]>(
  'int getsockopt(int, int, int, void *, void *)',
);

type Instruction = [code: number, operand: number, skipIfTrue?: number, skipIfFalse?: number];

/** A sock_fprog, followed by the instructions that it points at. */
function programOf(instructions: Instruction[]): Uint8Array {
  const words = instructions.flatMap(([code, operand, yes = 0, no = 0]) => [code | (yes << 16) | (no << 24), operand]);
  const { buffer } = Uint32Array.of(instructions.length, 0, 0, 0, ...words);
  new BigUint64Array(buffer)[1] = BigInt(addressOf(buffer) + 16);
  return new Uint8Array(buffer);
}

function optionOf(fd: number, name: number): number {
  const value = new Int32Array(1);
  getsockopt(fd, SOL_SOCKET, name, value, Int32Array.of(4));
  return value[0];
}

/** Breaks every IP connection of this process. Its listeners hear nothing more, and it can make no new IP socket. */
export function isolate(): void {
  const refuseSockets = programOf([
    [LOAD, NUMBER],
    [JUMP_IF_EQUAL, SYS_SOCKET, 0, 4],
    [LOAD, FIRST_ARGUMENT],
    [JUMP_IF_EQUAL, AF_INET, 1, 0],
    [JUMP_IF_EQUAL, AF_INET6, 0, 1],
    [RETURN, SECCOMP_RET_ERRNO | constants.errno.ENETUNREACH],
    [RETURN, SECCOMP_RET_ALLOW],
  ]);
  check('prctl', prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  check('seccomp', syscall(SYS_SECCOMP, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, refuseSockets));

  const dropEverything = programOf([[RETURN, 0]]);
  const sockets = readdirSync('/proc/self/fd')
    .map(Number)
    .filter((fd) => [AF_INET, AF_INET6].includes(optionOf(fd, SO_DOMAIN)));
  for (const fd of sockets) setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, dropEverything, 16);
  const connections = sockets.filter((fd) => !optionOf(fd, SO_ACCEPTCONN));
  // All fall silent before any is seen to end, or this side could still tell one peer that it had lost another.
  for (const how of [SHUT_WR, SHUT_RDWR]) for (const fd of connections) shutdown(fd, how);
}
