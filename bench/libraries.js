// How each library is started. `commands(size, socket)` gives the processes that make a job of `size` pinned ranks.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createUniqueId } from 'tsccl';
import { CORES, coreOf } from './cores.js';

const driver = (name) => fileURLToPath(new URL(`drivers/${name}`, import.meta.url));
const pinned = (rank, argv) => ['taskset', '-c', `${coreOf(rank)}`, ...argv];
const eachRank = (size, make) => Array.from({ length: size }, (_, rank) => make(rank));
const isCrowded = (size) => size > CORES.length;

const SOCKETS = {
  UCX_TLS: 'self,tcp',
  UCX_NET_DEVICES: 'lo',
  UCC_TLS: 'self,ucp',
  OMPI_MCA_btl: 'self,tcp',
  OMPI_MCA_btl_tcp_if_include: 'lo',
  FI_PROVIDER: 'tcp',
  FI_TCP_IFACE: 'lo',
};

/** What holds each library to a transport. `nodes` is two halves with TCP between them, which Open MPI cannot mimic. */
const CONFINED = {
  shm: { UCX_TLS: 'self,sm', OMPI_MCA_btl: 'self,sm' },
  tcp: { ...SOCKETS, MPIR_CVAR_NOLOCAL: '1', NCCL_P2P_DISABLE: '1', NCCL_SHM_DISABLE: '1' },
  nodes: { ...SOCKETS, MPIR_CVAR_NUM_CLIQUES: '2', MPIR_CVAR_CLIQUES_BY_BLOCK: '1' },
};
export const TRANSPORTS = Object.keys(CONFINED);

function compile(source, program, ...flags) {
  execFileSync('cc', ['-O3', '-o', program, driver(source), '-l:libz.so.1', ...flags]);
  return program;
}

const MPI_ENV = {
  // Otherwise glibc unmaps the libraries' large scratch buffers, and every call pays to fault them in again.
  MALLOC_MMAP_MAX_: '0',
  MALLOC_TRIM_THRESHOLD_: `${2 ** 32}`,
};

/** Compiles the C driver for the MPI in `prefix`. Returns the launcher arguments that start its pinned ranks. */
function mpiRanks(prefix, program) {
  const lib = join(prefix, 'lib');
  const link = ['-L', lib, '-lmpi', '-Xlinker', '-rpath', '-Xlinker', lib, '-Wl,--allow-shlib-undefined'];
  compile('mpi.c', program, '-I', join(prefix, 'include'), ...link);
  return (size, socket) =>
    eachRank(size, (rank) => [':', '-n', '1', ...pinned(rank, [program, ...(socket ? [socket] : [])])])
      .flat()
      .slice(1);
}

// Each of Open MPI's paths is its fastest at some sizes, so all compete. `ob1` has the tuned collectives.
const UCX = { OMPI_MCA_pml: 'ucx', OMPI_MCA_pml_ucx_tls: 'any', OMPI_MCA_pml_ucx_devices: 'any' };
const OPEN_MPI_PATHS = {
  ob1: { OMPI_MCA_pml: 'ob1' },
  sm: { OMPI_MCA_pml: 'ob1', OMPI_MCA_coll_sm_priority: '100' },
  ucx: UCX,
  ucc: { ...UCX, OMPI_MCA_coll_ucc_enable: '1', OMPI_MCA_coll_ucc_priority: '100' },
};

function openmpi(prefix, scratch) {
  const ranks = mpiRanks(prefix, join(scratch, 'openmpi'));
  const launcher = [join(prefix, 'bin/mpiexec'), '--allow-run-as-root', '--oversubscribe', '--bind-to', 'none'];
  return Object.entries(OPEN_MPI_PATHS).map(([path, env]) => ({
    name: `openmpi/${path}`,
    launcher,
    // Its collectives in shared memory ignore the transport, and never give up the core.
    suits: (transport, size) => path !== 'sm' || (transport === 'shm' && !isCrowded(size)),
    commands: (size, socket) => [
      {
        argv: [...launcher, ...ranks(size, socket)],
        env: { ...MPI_ENV, ...env, OMPI_MCA_mpi_yield_when_idle: `${isCrowded(size)}` },
      },
    ],
  }));
}

// MPICH's shared-memory collectives never give up the core, which costs milliseconds a call when ranks share one.
// Its point-to-point algorithms can be told to.
const MPICH_CROWDED = {
  MPIR_CVAR_DEVICE_COLLECTIVES: 'none',
  MPIR_CVAR_CH4_PROGRESS_THROTTLE: '1',
  MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT: '16',
};

function mpich(prefix, scratch) {
  const ranks = mpiRanks(prefix, join(scratch, 'mpich'));
  const launcher = [join(prefix, 'bin/mpiexec'), '-launcher', 'fork', '-hosts', '127.0.0.1', '-localhost', '127.0.0.1'];
  const commands = (size, socket) => [
    { argv: [...launcher, ...ranks(size, socket)], env: { ...MPI_ENV, ...(isCrowded(size) ? MPICH_CROWDED : {}) } },
  ];
  return [{ name: 'mpich', commands }];
}

function gloo(prefix) {
  const commands = (size, socket) =>
    eachRank(size, (rank) => ({
      argv: pinned(rank, [join(prefix, 'bin/python'), driver('gloo.py'), socket, `${rank}`, `${size}`]),
      env: { GLOO_SOCKET_IFNAME: 'lo', OMP_NUM_THREADS: '1' },
    }));
  return [{ name: 'gloo', commands }];
}

/** Below the range from which the kernel picks ports. */
const FIRST_PORT = 20_000 + (process.pid % 90) * 128;

/** Not libraries, but the least that one could take. */
export function floors(scratch) {
  return Object.entries({ shm: 'memcpy', tcp: 'socket' }).map(([over, name]) => {
    const program = compile(`${name}.c`, join(scratch, name));
    const commands = (size, socket) =>
      eachRank(size, (rank) => ({
        argv: pinned(rank, [program, socket, ...[rank, size, size / CORES.length, FIRST_PORT].map(String)]),
      }));
    return { name, commands, isFloor: true, suits: (transport) => transport === over };
  });
}

/** A library held to one transport. */
export function confined(library, transport) {
  const commands = (size, socket) =>
    library
      .commands(size, socket, transport)
      .map(({ argv, env }) => ({ argv, env: { ...CONFINED[transport], ...env } }));
  return { ...library, commands };
}

const PEERS = { openmpi, mpich, gloo };
export const PEER_NAMES = Object.keys(PEERS);

/** The libraries of the peers `names`, installed under `directory`. Drivers are compiled into `scratch`. */
export function peerLibraries(names, directory, scratch) {
  const missing = names.filter((name) => !existsSync(join(directory, name)));
  if (missing.length > 0) {
    throw new Error(
      `not installed in ${directory}: ${missing.join(', ')}. ` +
        'Run bench/install-peers.sh, name another directory with --peers, or choose peers with --only.',
    );
  }
  return names
    .flatMap((name) => PEERS[name](join(directory, name), scratch))
    .map((peer) => ({ ...peer, isPeer: true }));
}

const node = (name, ...args) => [process.execPath, '--expose-gc', driver(name), ...args];

export const PROCESSES = {
  name: 'tsccl',
  commands(size, socket, transport) {
    const id = createUniqueId();
    return eachRank(size, (rank) => ({
      argv: pinned(rank, node('tsccl.js', socket)),
      env: {
        TSCCL_ID: id,
        TSCCL_RANK: `${rank}`,
        TSCCL_SIZE: `${size}`,
        NCCL_HOSTID: transport === 'nodes' ? `node${Math.floor((2 * rank) / size)}` : undefined,
      },
    }));
  },
};

export const THREADS = {
  name: 'threads',
  commands: (size, socket) => [{ argv: node('tsccl-threads.js', socket, `${size}`) }],
  suits: (transport) => transport === 'shm',
};
