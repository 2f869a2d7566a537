// That each setting changes what really happens, and what a communicator shows and logs of itself.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { describe } from 'node:test';
import { groupSync, initAll } from 'tsccl';
import { fillPattern, test, verifyPattern } from 'tsccl/test';

/** Runs `body` on ranks in this thread that were made with these variables. */
async function withRanks(t, size, env, body) {
  const scope = t.setEnv(env);
  const comms = await initAll(size);
  scope[Symbol.dispose]();
  try {
    return await body(comms);
  } finally {
    for (const comm of comms) comm.abort();
  }
}

/** Whether a root can finish broadcasting before its receiver has called: it can if all the data fits on the way. */
function fitsOnTheWay(t, env, bytes, kind = 'plain') {
  return withRanks(t, 2, env, ([root, receiver]) => {
    const data = fillPattern(kind === 'plain' ? new Uint8Array(bytes) : root.alloc('uint8', bytes), (i) => i);
    try {
      root.broadcastSync(data);
    } catch (error) {
      assert.equal(error.code, 'InvalidUsage');
      return false;
    }
    verifyPattern(receiver.broadcastSync(new Uint8Array(bytes)), (i) => i);
    return true;
  });
}

/** The distinct sums of the same four numbers, which depend on the order of adding them. */
function sumsOf(t, env) {
  return withRanks(t, 4, env, (comms) => {
    const arrays = [1e8, 1, -1e8, 1].map((value) => new Float32Array(1024).fill(value));
    groupSync(() => comms.map((comm) => comm.allReduce(arrays[comm.rank])));
    return [...new Set(arrays[0])].sort();
  });
}

function jobFileBytes() {
  const paths = readdirSync('/proc/self/fd').map((fd) => `/proc/self/fd/${fd}`);
  const isJobFile = (path) => statSync(path, { throwIfNoEntry: false }) && readlinkSync(path).includes('tsccl-job');
  return statSync(paths.find(isJobFile)).blocks * 512;
}

describe('a communicator', { concurrency: 2 }, () => {
  test('takes the path that its settings choose', { ranks: 1 }, async (t) => {
    assert.deepEqual(await sumsOf(t, {}), [1]);
    for (const env of [{ NCCL_ALGO: 'Ring' }, { RCCL_DDA_ENABLE: '0' }, { RCCL_DDA_THRESHOLD: '4095' }]) {
      assert.deepEqual(await sumsOf(t, env), [0, 1]);
      assert.deepEqual(await sumsOf(t, { ...env, TSCCL_DETERMINISTIC: '1' }), [1]);
    }
    for (const NCCL_ALGO of ['NVLS', 'Ring;allReduce:DDA']) assert.deepEqual(await sumsOf(t, { NCCL_ALGO }), [1]);

    const small = { NCCL_BUFFSIZE: '4096' };
    const cases = [
      [{ NCCL_PROTO: 'LL' }, 512, true],
      [{ NCCL_PROTO: 'LL' }, 513, false],
      [{ NCCL_PROTO: 'LL128' }, 1536, true],
      [{ NCCL_PROTO: 'LL128' }, 1537, false],
      [{ NCCL_PROTO: 'Simple' }, 100_000, true],
      [small, 4096, true],
      [small, 4096 + 512, false],
      [{ ...small, NCCL_MIN_CTAS: '3' }, 3 * 4096, true],
      [{ ...small, NCCL_MIN_CTAS: '3' }, 3 * 4096 + 512, false],
      [{ ...small, NCCL_MIN_CTAS: '3', NCCL_MAX_CTAS: '2' }, 3 * 4096, false],
      // Under P2P the receiver reads the root's own array, so the root has to wait for it.
      [{}, 100_000, false, 'alloc'],
      [{ NCCL_P2P_DISABLE: '1' }, 100_000, true, 'alloc'],
      [{ NCCL_SHM_DISABLE: '1' }, 100_000, false, 'alloc'],
    ];
    for (const [env, bytes, fits, kind] of cases) {
      assert.equal(await fitsOnTheWay(t, env, bytes, kind), fits, `${bytes} B with ${JSON.stringify(env)}`);
    }

    await withRanks(t, 2, { NCCL_PROTO: 'allReduce:^LL,LL128,Simple' }, async (comms) => {
      for (const comm of comms)
        await assert.rejects(comm.allReduce(1), /No algorithm\/protocol available for allReduce/);
      assert.deepEqual(await Promise.all(comms.map((comm) => comm.broadcast(comm.rank + 5))), [5, 5]);
    });
    await withRanks(t, 2, { NCCL_P2P_DISABLE: '1', NCCL_SHM_DISABLE: '1' }, async ([comm]) => {
      assert.deepEqual([comm.peers[1].transport, comm.nodeCount], ['NET', 2]);
    });
  });

  test('falls back for the pairs in which a rank refuses P2P', { ranks: 3, env: { NCCL_DEBUG: 'INFO' } }, async (t) => {
    if (t.rank === 1) t.setEnv({ NCCL_P2P_DISABLE: '1' });
    const log = t.captureLog();
    const comm = await t.communicator();
    const data = fillPattern(comm.alloc('int32', 200_003), (i) => i + t.rank);
    verifyPattern(await comm.allReduce(data), (i) => 3 * i + 3);
    for (const [peer, { transport }] of comm.peers.entries()) {
      if (peer === t.rank) continue;
      assert.equal(transport, peer === 1 || t.rank === 1 ? 'SHM' : 'P2P');
      assert.ok(log.read().includes(`Channel 00/0 : ${t.rank}[0] -> ${peer}[0] via ${transport}/`));
    }
  });

  test('connects at first use, or at init if told to', {
    ranks: 4,
    env: { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'ALL' },
  }, async (t) => {
    const log = t.captureLog();
    const connected = () => [...log.read().matchAll(/-> (\d)\[0\] via/g)].map(([, peer]) => Number(peer)).sort();
    const comm = await t.communicator({ algorithm: 'Ring', minCTAs: 1 });
    assert.deepEqual([comm.connectedAlgorithms, connected()], [[], []]);
    assert.deepEqual(comm.topology.rings, [[0, 1, 2, 3]]);
    assert.equal(log.read().includes('Channel 00/01 : 0 1 2 3'), t.rank === 0);

    for (const length of [1, 20, 1000])
      verifyPattern(await comm.allReduce(new Float32Array(length).fill(2), { op: 'max' }), 2);
    assert.deepEqual([comm.connectedAlgorithms, connected()], [['Ring'], [(t.rank + 1) % 4, (t.rank + 3) % 4].sort()]);
    assert.equal(log.read().match(/Connected all rings/g).length, 1);
    assert.deepEqual(log.read().match(/(?<=Algo Ring proto )\w+/g), ['LL', 'LL128', 'Simple']);
    assert.match(
      log.read(),
      /AllReduce: opCount 2 sendbuff (0x\w+) recvbuff \1 count 1000 datatype 7 op 2 root 0 comm 0x\w+ \[nranks=4\] stream \(nil\)/,
    );

    t.setEnv({ NCCL_RUNTIME_CONNECT: '0' });
    const eager = await t.communicator();
    assert.deepEqual([eager.connectedAlgorithms, connected().length], [['DDA', 'Ring'], 2 + 3]);
    assert.equal(await eager.allReduce(1), 4);
  });

  test('splits by color and key', { ranks: 5, nodes: 2, placement: 'roundRobin' }, async (t) => {
    const comm = await t.communicator({ name: 'parent', maxCTAs: 4 });
    const color = t.rank === 2 ? null : -(t.rank % 2) || 7;
    const child = t.use(await comm.split({ color, key: -t.rank, config: { minCTAs: 2 } }));
    if (child) {
      const members = t.rank % 2 ? [3, 1] : [4, 0];
      assert.deepEqual([child.parentRanks, child.rank], [members, members.indexOf(t.rank)]);
      assert.deepEqual([child.config.name, child.config.maxCTAs, child.channels], ['parent', 4, 2]);
      assert.deepEqual([child.nodeCount, child.localSize, child.localRank], [1, 2, child.rank]);
      assert.deepEqual(
        child.peers.map(({ pid }) => pid),
        members.map((rank) => comm.peers[rank].pid),
      );
      const grandchild = t.use(await child.split({ color: 0, key: 0 }));
      await t.barrier();
      child.abort();
      assert.deepEqual([...(await grandchild.allGather(Int8Array.of(t.rank)))], members);
    } else await t.barrier();
    assert.equal(child === null, t.rank === 2);

    await assert.rejects(comm.split({ color: 0, config: { minCTAs: t.rank === 4 ? 2 : 1 } }), {
      code: 'Mismatch',
      ranks: [4],
    });
    await assert.rejects(comm.split({ color: 0.5 }), { code: 'InvalidArgument', message: /`color`/ });
    const orphan = t.use(await comm.split({ color: 0 }));
    await comm.destroy();
    assert.equal(await orphan.allReduce(t.rank), 10);
  });

  test("splits on its parent's resources, and gives back what it took", { ranks: 4 }, async (t) => {
    const comm = await t.communicator();
    const snapshot = async () => {
      await t.barrier();
      const maps = readFileSync('/proc/self/maps', 'utf8').match(/tsccl-/g).length;
      const state = {
        bytes: jobFileBytes(),
        maps,
        fds: readdirSync('/proc/self/fd').filter((fd) => isOurs(fd)).length,
      };
      await t.barrier();
      return state;
    };
    const isOurs = (fd) =>
      statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false }) &&
      /tsccl-|socket/.test(readlinkSync(`/proc/self/fd/${fd}`));
    const cycle = async (during) => {
      const child = await comm.split({ color: 0 });
      assert.equal(await child.allReduce(1), 4);
      await during?.();
      await child.destroy();
    };
    // Enough to touch every mailbox and slot of the parent that a split uses.
    for (let i = 0; i < 32; i++) await cycle();
    const before = await snapshot();
    await cycle(async () => {
      const during = await snapshot();
      assert.ok(during.bytes > before.bytes && during.bytes - before.bytes < 2 ** 20);
      assert.equal(during.fds, before.fds);
    });
    for (let i = 0; i < 50; i++) await cycle();
    assert.deepEqual(await snapshot(), before);
  });

  test('registers arrays without changing results', {
    env: { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'REG' },
  }, async (t) => {
    for (const NCCL_LOCAL_REGISTER of ['1', '0']) {
      t.setEnv({ NCCL_LOCAL_REGISTER });
      const log = t.captureLog();
      const comm = await t.communicator();
      const data = new Float64Array(5000).fill(t.rank + 1);
      const handle = comm.register(data);
      verifyPattern(await comm.allReduce(data), 3);
      handle[Symbol.dispose]();
      handle[Symbol.dispose]();
      verifyPattern(await comm.allReduce(data), 6);
      assert.equal(log.read().includes('size 40000'), NCCL_LOCAL_REGISTER === '1');

      t.use(comm.register(data));
      structuredClone(data.buffer, { transfer: [data.buffer] });
      await assert.rejects(comm.allReduce(data), { code: 'InvalidArgument', message: /`data` is detached/ });
    }
  });

  const profiled = {
    NCCL_DEBUG: 'INFO',
    NCCL_DEBUG_SUBSYS: 'COLL',
    RCCL_LATENCY_PROFILER: '1',
    NCCL_COLLTRACE_RECORD_MAX: '10',
    NCCL_COLLTRACE_MAX_DUMP_SIZE: '2',
  };

  test('profiles every collective, in batches and then the rest', { ranks: 3, env: profiled }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator();
    const pattern =
      /coll_id (\d+), percent (\d+), min_latency_us ([\d.]+), max_latency_us ([\d.]+), op_name (\w+), data_type (\w+), count (\d+), message_size_MB ([\d.]+), comm_hash \d+$/gm;
    const records = () => [...log.read().matchAll(pattern)].map((match) => match.slice(1));

    // Rank 0 is inside the first collective for as long as the others hold back.
    const first = t.rank === 0 ? comm.allReduce(new Int32Array(2 ** 18)) : undefined;
    await t.barrier();
    const heldFrom = performance.now();
    for (let i = 0; i < 20; i++) await t.barrier();
    const heldMs = performance.now() - heldFrom;
    await (first ?? comm.allReduce(new Int32Array(2 ** 18)));
    const [, held] = await t.allGather(heldMs);

    for (let i = 1; i < 19; i++) assert.equal(await comm.allReduce(1), 3);
    assert.equal(records().length, 0);
    await Promise.all([comm.sendValue(1, (t.rank + 1) % 3), comm.recvValue((t.rank + 2) % 3)]);
    for (let i = 19; i < 25; i++) await comm.barrier();
    assert.equal(records().length, t.rank === 0 ? 20 : 0);
    await comm.destroy();
    if (t.rank !== 0) return assert.equal(records().length, 0);

    assert.deepEqual(
      records().map(([id]) => Number(id)),
      [...Array(25).keys()],
    );
    const [, percent, min, max, ...call] = records()[0];
    assert.deepEqual(call, ['AllReduce', 'int32', '262144', '1.000000']);
    assert.ok(Number(min) > 0 && Number(max) >= held * 1000);
    assert.ok(Math.abs(percent - (100 * (max - min)) / min) <= 1);
    assert.equal(records()[24][4], 'Barrier');
  });
});
