// What launchers tell a rank, and how ranks meet over TCP, as far as that needs only loopback.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { Duplex } from 'node:stream';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { CollectiveError, createUniqueId, init } from 'tsccl';
import { findJob } from '../dist/bootstrap/job.js';
import { broadcastByPmi } from '../dist/bootstrap/launchers/pmi-client.js';
import { shareWithSameUser } from '../dist/bootstrap/launchers/same-user.js';
import { firstHost } from '../dist/bootstrap/launchers/slurm.js';
import { readRoute } from '../dist/bootstrap/launchers/torch-store.js';
import { Rendezvous } from '../dist/bootstrap/rendezvous.js';
import { digest, formatRoute } from '../dist/bootstrap/route.js';
import { formatId, localId, parseUniqueId } from '../dist/bootstrap/unique-id.js';
import { readMeetingSettings } from '../dist/config/settings.js';
import { openLocalGate, socketPath } from '../dist/sockets/gate.js';
import { Wire } from '../dist/sockets/wire.js';
import { outputOf, PROGRAMS, SECRET, VERBOSE } from './support/clusters.js';
import { bytes, damaged, drawing, socketSaying } from './support/fuzz.js';
import { assertPending, descriptors, failure, PATIENCE, until } from './support/kit.js';
import { CLI, start, startNode } from './support/processes.js';
import { each, owned, setEnv } from './support/ranks.js';
import { knock, STRAYS } from './support/strangers.js';

const HAS_IPV6 = readFileSync('/proc/net/protocols', 'utf8').includes('TCPv6');

/** Calls `action` with these variables, given as `NAME=value NAME=value`. */
function withEnv(words, action) {
  const entries = words.split(' ').map((word) => word.split(/=(.*)/, 2));
  for (const [name, value] of entries) process.env[name] = value;
  try {
    return action();
  } finally {
    for (const [name] of entries) delete process.env[name];
  }
}

async function serve(t, onSocket) {
  const server = createServer((socket) => onSocket(socket.on('error', () => {}).resume()));
  t.after(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** A port that nothing has, outside those that the kernel gives to connections. */
function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 6000);
    if (!isListening(port)) return port;
  }
}

function isListening(port) {
  const hex = port.toString(16).toUpperCase().padStart(4, '0');
  return new RegExp(`:${hex} \\S+ 0A`).test(readFileSync('/proc/net/tcp', 'utf8'));
}

const TORCH = 'RANK=1 WORLD_SIZE=4 MASTER_ADDR=first MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none';
const MPIRUN = 'OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=5 PMIX_NAMESPACE=job PMIX_RANK=2';
const HYDRA = 'PMI_FD=999 PMI_RANK=3 PMI_SIZE=6 MPI_LOCALNRANKS=2';
const SRUN = 'SLURM_PROCID=4 SLURM_STEP_NUM_TASKS=7 SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=n[1-2]';
const POD = 'JOB_COMPLETION_INDEX=5 TSCCL_SIZE=4096 NCCL_COMM_ID=job-0.job:29500';
const WITH_SECRET = `TSCCL_SECRET=${SECRET.replaceAll(' ', '-')}`;

describe("a launcher's variables", () => {
  test('are taken from the innermost launcher, or from the one that is chosen', () => {
    for (const [variables, expected] of [
      [`${TORCH} ${MPIRUN} ${SRUN} ${POD}`, [1, 4, 'torchrun']],
      [`${MPIRUN} ${HYDRA} ${SRUN} RANK=0 WORLD_SIZE=1`, [2, 5, 'mpirun (PMIx)']],
      [`${HYDRA} ${SRUN} PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.9.0`, [3, 6, 'mpiexec (PMI)']],
      [`${SRUN} ${POD} WORLD_SIZE=7`, [4, 7, 'srun']],
      [POD, [5, 4096, 'Kubernetes']],
      [`${TORCH} ${SRUN} TSCCL_LAUNCHER=slurm`, [4, 7, 'srun']],
      [`${TORCH} TSCCL_LAUNCHER=none TSCCL_ID=${formatId(localId())} TSCCL_RANK=0 TSCCL_SIZE=2`, [0, 2, undefined]],
      [`${TORCH} TSCCL_LAUNCHER=none`, undefined],
      ['SLURM_PROCID=0 SLURM_JOB_ID=9 SLURM_NTASKS=4', undefined],
    ]) {
      const job = withEnv(`${variables} ${WITH_SECRET}`, findJob);
      assert.deepEqual(job && [job.rank, job.size, job.launcher], expected, variables);
    }
  });

  test('never make a world of one, whichever of them are missing', () => {
    for (const variables of [TORCH, MPIRUN, HYDRA, SRUN, POD]) {
      const words = variables.split(' ');
      for (let kept = 1; kept < 2 ** words.length; kept++) {
        const some = words.filter((_, index) => kept & (1 << index)).join(' ');
        if (!/_SIZE|NUM_TASKS/.test(some)) continue;
        let outcome;
        try {
          outcome = withEnv(`${some} ${WITH_SECRET}`, findJob);
        } catch (error) {
          outcome = error;
        }
        assert.ok(outcome?.size > 1 || outcome?.code === 'InvalidUsage', `${some}: ${outcome}`);
      }
    }
  });

  test('are refused with what to do', async () => {
    for (const [variables, message, code = 'InvalidUsage'] of [
      ...[TORCH, `${TORCH} TORCHELASTIC_USE_AGENT_STORE=True`, SRUN, POD].map((set) => [
        set,
        /Set TSCCL_SECRET.*openssl/,
      ]),
      [`${POD} TSCCL_SECRET=hunter2`, /^(?!.*hunter2)TSCCL_SECRET must be text of at least 16/],
      ['JOB_COMPLETION_INDEX=0', /TSCCL_SIZE is not set; set it to the Job's `completions`/],
      ['JOB_COMPLETION_INDEX=0 TSCCL_SIZE=2', /needs NCCL_COMM_ID/],
      ['JOB_COMPLETION_INDEX=0 TSCCL_SIZE=4097', /`TSCCL_SIZE` .* 1 to 4096/, 'InvalidArgument'],
      [`${TORCH} RANK=4`, /`RANK` must be a rank from 0 to 3/, 'InvalidArgument'],
      [`${TORCH} MASTER_PORT=http`, /`MASTER_PORT`/, 'InvalidArgument'],
      [`${SRUN} SLURM_PROCID=0 SLURM_NODEID=1`, /not on the step's first node/],
      [HYDRA, /PMI_FD is 999, but/],
      ['PMIX_RANK=0 PMIX_NAMESPACE=job', /TSCCL_SIZE is not set/],
      [`${SRUN} TSCCL_LAUNCHER=torchrun`, /TSCCL_LAUNCHER is torchrun, but/],
      ...['5-4', '0-9', '40000', '1-65536'].map((range) => [`TSCCL_PORT_RANGE=${range}`, /TSCCL_PORT_RANGE must be/]),
      ...['host', '::1:80', '[host]:80', 'host:0'].map((address) => [
        `NCCL_COMM_ID=${address}`,
        /NCCL_COMM_ID must be/,
      ]),
    ]) {
      await failure(withEnv(variables, init), code, message);
    }
  });

  test('end tsccl perf with an error when half of them are set', async (t) => {
    const { status, stdout, stderr } = await start(t, PROGRAMS.perf.argv, { OMPI_COMM_WORLD_SIZE: '4' }).ended;
    assert.deepEqual([status, stdout], [3, '']);
    assert.match(stderr, /OMPI_COMM_WORLD_SIZE announces several ranks/);
  });

  test('name hosts in every way that Slurm and NCCL_COMM_ID write them', () => {
    const lists = ['solo', 'a,b', 'n[007-015,020],x', 'n[3,5]', 'r[1-2]n[08-16].ib,z[1-2]'];
    assert.deepEqual(lists.map(firstHost), ['solo', 'a', 'n007', 'n3', 'r1n08.ib']);
    assert.throws(() => firstHost('n[1-'), /SLURM_STEP_NODELIST/);
    for (const host of ['10.0.0.1', 'a-b.c', '[::1]', '[fe80::1%eth0.5]']) {
      const { commId } = withEnv(`NCCL_COMM_ID=${host}:80`, readMeetingSettings);
      assert.deepEqual(commId, { host: host.replace(/[[\]]/g, ''), port: 80 });
    }
  });
});

describe('on one machine', () => {
  const { argv, check } = PROGRAMS.script;

  test('tsccl run opens no port, whatever NCCL_COMM_ID says', async (t) => {
    const env = { ...VERBOSE, NCCL_COMM_ID: 'elsewhere.invalid:1' };
    const { stdout, stderr } = await outputOf([startNode(t, [CLI, 'run', '-n', '2', argv[1]], env)]);
    check({ stdout: stdout.replace(/^\[\d\] /gm, ''), stderr }, 2, 1);
  });

  test('RANK and WORLD_SIZE need no secret, and open no port', async (t) => {
    const env = { ...VERBOSE, WORLD_SIZE: '2', MASTER_ADDR: 'localhost', MASTER_PORT: freePort() };
    check(await outputOf(['1', '0'].map((RANK) => start(t, argv, { ...env, RANK }))), 2, 1);
  });

  const skip = process.getuid() !== 0 && 'only root can start a process as another user';
  test('another user can neither get the secret nor supply one', { skip }, async (t) => {
    const pathOf = (name) => JSON.stringify(socketPath(`user-${digest(name, process.geteuid())}`));
    const asNobody = (script) => spawn(process.execPath, ['-e', script], { uid: 65534, gid: 65534, cwd: '/' });
    const [ours, theirs] = [localId().place, localId().place];
    const signal = AbortSignal.timeout(PATIENCE);

    const id = await shareWithSameUser({ rank: 0, size: 2 }, ours, signal);
    const asker = asNobody(`net.connect(${pathOf(ours)}).on('data', () => process.exit(1))`);
    assert.deepEqual(await once(asker, 'exit'), [0, null]);
    assert.equal((await shareWithSameUser({ rank: 1, size: 2 }, ours, signal)).secret, id.secret);

    const squatter = asNobody(`net.createServer().listen(${pathOf(theirs)})`);
    t.after(() => squatter.kill());
    await failure(shareWithSameUser({ rank: 1, size: 2 }, theirs, signal), 'InvalidUsage', /Another user/);
  });
});

describe('at NCCL_COMM_ID', () => {
  /** Gives a function that joins a new job from this thread, with an id that the rank makes itself. */
  function jobAt(t, size, host = '127.0.0.1') {
    const port = freePort();
    setEnv(t, { NCCL_COMM_ID: `${host}:${port}`, TSCCL_SECRET: SECRET });
    const join = async (rank, options) =>
      owned(t, [await init({ id: createUniqueId(), rank, size, timeout: PATIENCE, ...options })])[0];
    return Object.assign(join, { port });
  }

  async function assertWorks(joining) {
    const comms = await Promise.all(joining);
    assert.deepEqual(new Set(await each(comms, (comm) => comm.allReduce(1))), new Set([comms.length]));
  }

  for (const host of ['127.0.0.1', 'localhost', ...(HAS_IPV6 ? ['[::1]'] : [])]) {
    test(`ranks meet at ${host}, also when rank 0 is late, and again`, async (t) => {
      const join = jobAt(t, 3, host);
      const early = [join(1), join(2)];
      await assertPending(...early);
      await assertWorks([...early, join(0)]);
      assert.ok(!isListening(join.port));
      await assertWorks([join(0), join(1), join(2)]);
    });
  }

  test('strangers and other jobs take no rank, and hold nothing up', async (t) => {
    const join = jobAt(t, 3);
    const early = [join(0), join(1)];
    await until(() => isListening(join.port));
    const closed = STRAYS.map((text) => knock(join.port, text));
    const id = withEnv('TSCCL_SECRET=the-secret-of-another-job', createUniqueId);
    process.env.TSCCL_SECRET = SECRET;
    await failure(join(2, { id }), 'InvalidUsage', /has another secret.*same TSCCL_SECRET/);
    await assertWorks([...early, join(2)]);
    await Promise.all(closed);
  });

  test('strangers at the ports of a working job change nothing', async (t) => {
    const join = jobAt(t, 2);
    const comms = await each([0, 1], (rank) => withEnv(`NCCL_HOSTID=node${rank}`, () => join(rank)));
    const own = new Set(descriptors().map(({ target }) => target));
    const ports = readFileSync('/proc/net/tcp', 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/\s+/))
      .filter((fields) => fields[3] === '0A' && own.has(`socket:[${fields[9]}]`))
      .map((fields) => Number.parseInt(fields[1].split(':')[1], 16));
    assert.equal(ports.length, 2);
    const knocks = ports.map((port) => STRAYS.map((text) => knock(port, text)));
    await assertWorks(comms);
    await Promise.all(knocks.flatMap((each) => each.slice(-2)));
    await assertWorks(comms);
  });

  test('a job that cannot form says why, and frees the port', async (t) => {
    const join = jobAt(t, 3);
    await each([join(0), join(1), join(1)], (joining) => failure(joining, 'InvalidUsage', /claim rank 1/, [1]));
    await each([join(0), join(1, { size: 5 })], (joining) => failure(joining, 'InvalidUsage', /5 ranks/, [1]));

    const controller = new AbortController();
    const joining = join(0, { signal: controller.signal });
    await until(() => isListening(join.port));
    controller.abort();
    await failure(joining, 'Aborted');
    assert.ok(!isListening(join.port));
  });

  test('rank 0 fails at once if another program has the port', async (t) => {
    const { port } = (await serve(t, () => {})).address();
    const id = withEnv(`NCCL_COMM_ID=127.0.0.1:${port}`, createUniqueId);
    await failure(init({ id, rank: 0, size: 2 }), 'SystemError', new RegExp(`Cannot listen on port ${port}`));
  });

  test('300 ranks exchange, and their hub encodes the answer once', async (t) => {
    const size = 300;
    const id = parseUniqueId(withEnv(`NCCL_COMM_ID=127.0.0.1:${freePort()}`, createUniqueId), 'id');
    const limits = { timeout: PATIENCE };
    const settings = readMeetingSettings();
    const ranks = [...new Array(size).keys()];
    const all = await each(ranks, (rank) => Rendezvous.join({ id, rank, size }, limits, undefined, settings));
    t.after(() => each(all, (rendezvous) => rendezvous.close()));
    const write = t.mock.method(Wire.prototype, 'write');
    const answers = await each(all, (rendezvous, rank) => rendezvous.allGather(`rank number ${rank}`, limits));
    const expected = ranks.map((rank) => `rank number ${rank}`).join();
    assert.deepEqual(new Set(answers.map(String)), new Set([expected]));
    const long = write.mock.calls.map((call) => call.arguments[0]).filter(({ length }) => length > 500);
    assert.deepEqual([long.length, new Set(long).size], [size, 1]);
    assert.ok(long[0].length < expected.length / 4);
  });
});

describe('generated input', () => {
  const route = { addresses: ['10.0.0.1', 'fe80::1%eth0'], ports: [20_000, 25_000], machine: 'abc', roaming: true };
  const fixed = { place: 'ab'.repeat(12), secret: 'cd'.repeat(32), route };

  test('an id is read as it was written, or refused without being shown', () => {
    assert.deepEqual(parseUniqueId(formatId(fixed), 'id'), fixed);
    const withRoute = fc
      .record({ addresses: fc.jsonValue(), ports: fc.jsonValue() })
      .map((route) => formatId({ ...fixed, route }));
    const property = fc.property(fc.oneof(damaged(formatId(fixed)), withRoute, fc.string()), (text) => {
      let id;
      try {
        id = parseUniqueId(text, 'id');
      } catch (error) {
        return assert.equal(error.message, '`id` must be a string made by createUniqueId()');
      }
      assert.equal(formatId(id), text.trim());
      assert.ok(id.route?.ports.every((port) => port > 0 && port < 65_536) ?? true);
    });
    fc.assert(property, drawing(2000));
  });

  /** A connection to a PMI server with a store of short values, which puts its fields in an unusual order. */
  function pmiSocket(store) {
    const replies = {
      init: () => 'rc=0 cmd=response_to_init',
      get_maxes: () => 'vallen_max=64 cmd=maxes',
      get_my_kvsname: () => 'cmd=my_kvsname kvsname=K',
      put: ({ key, value }) =>
        `cmd=put_result rc=${store.has(key) || value.length >= 64 ? 1 : store.set(key, value) && 0}`,
      barrier_in: () => 'cmd=barrier_out',
      get: ({ key }) => (store.has(key) ? `value=${store.get(key)} cmd=get_result` : 'cmd=get_result rc=-1'),
      finalize: () => 'cmd=finalize_ack',
    };
    const socket = new Duplex({
      read() {},
      write(line, _encoding, done) {
        const request = Object.fromEntries(
          String(line)
            .match(/\S+/g)
            .map((word) => word.split('=')),
        );
        const reply = `${replies[request.cmd](request)}\n`;
        socket.said += reply;
        socket.push(reply);
        done();
      },
    });
    return Object.assign(socket, { said: '' });
  }

  test('PMI carries an id in pieces, and any damaged reply gives text or an error that hides it', async () => {
    const store = new Map();
    await broadcastByPmi(pmiSocket(store), formatId(fixed));
    const reader = pmiSocket(store);
    assert.equal(await broadcastByPmi(reader, undefined), formatId(fixed));
    assert.ok(store.size > 2);
    let refusals = 0;
    const property = fc.asyncProperty(fc.oneof(damaged(reader.said), bytes()), async (said) => {
      await broadcastByPmi(socketSaying(Buffer.from(said)), undefined).catch((error) => {
        assert.ok(error instanceof CollectiveError && !error.message.includes('cdcd'), error);
        refusals++;
      });
    });
    await fc.assert(property, drawing(200));
    assert.ok(refusals > 100 && refusals < 200, `${refusals}`);
    await failure(broadcastByPmi(socketSaying(Buffer.alloc(5000, 'x')), undefined), 'SystemError', /more than 4096/);
  });

  test("torchrun's store gives a route only if it holds one", async (t) => {
    let reply;
    const { port } = (await serve(t, (socket) => socket.end(reply))).address();
    const answer = (value, length = BigInt(value.length)) =>
      Buffer.concat([Buffer.of(0), Buffer.from(BigUint64Array.of(length).buffer), Buffer.from(value)]);
    const read = (said) => {
      reply = said;
      return readRoute({ host: '127.0.0.1', port }, 'key', AbortSignal.timeout(PATIENCE));
    };
    assert.deepEqual(await read(answer(formatRoute(route))), route);
    const tooLong = fc.bigInt(1000n, 2n ** 64n - 1n).map((length) => answer(formatRoute(route), length));
    const replies = fc.oneof(
      bytes(),
      bytes().map((value) => answer(value)),
      tooLong,
    );
    const property = fc.asyncProperty(replies, async (said) => {
      await failure(read(said), 'SystemError', /torchrun's store at 127.0.0.1/);
    });
    await fc.assert(property, drawing(100));
  });
});

test('a rank that gives up before it is welcomed says why, or the hub would take it for dead', async (t) => {
  const id = localId();
  const stop = new AbortController();
  const heard = [];
  const gate = await openLocalGate(id.place, { secret: id.secret }, async (wire) => {
    await wire.receive();
    stop.abort();
    heard.push(await wire.receive().catch(() => 'nothing'));
    wire.socket.destroy();
  });
  t.after(() => gate.close());
  await failure(init({ id: formatId(id), rank: 1, size: 2, signal: stop.signal }), 'Aborted');
  await until(() => heard.length > 0);
  assert.match(heard[0].error.message, /Rank 1 failed: Joining the job was aborted/);
});
