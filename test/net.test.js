// What is particular to sockets. The property tests run every operation over them too.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { groupSync } from 'tsccl';
import { outwaitNetwork } from '../dist/network/channel.js';
import { assertFilled, assertPending, descriptors, failure, floats, LARGE, MiB, until } from './support/kit.js';
import { bytesReceived, NET, placedRanks, socketOption, socketsOf } from './support/network.js';
import { duplicate, each, localRanks, MODES, onRanks, owned, setEnv, withPeers } from './support/ranks.js';

const isOpen = (fd) => fd >= 0;

describe('a socket', () => {
  test('is opened at first use, for the pair and the kind of call that need it', async (t) => {
    const [a, b, c] = await placedRanks(t, 'abc');
    const open = (comm, peer) => socketsOf(comm, peer).map(isOpen);
    assert.deepEqual(open(a, 1), [false, false]);
    const waiting = c.recvValueAny();
    await Promise.all([a.sendValue(1, 1), b.sendValue(2, 0), b.recvValue(0), a.recvValue(1)]);
    assert.deepEqual([open(a, 1), open(b, 0), open(c, 0)].flat(), [false, true, false, true, false, false]);
    await b.sendValue(3, 2);
    assert.deepEqual(await waiting, { peer: 1, value: 3 });
  });

  test('is opened for each channel, and a long message is striped over them', async (t) => {
    const comms = await placedRanks(t, 'ab', { config: { minCTAs: 4 } });
    for (const sum of await each(comms, (comm) => comm.allReduce(floats(2 * MiB, comm.rank + 1)))) assertFilled(sum, 3);
    for (const fd of socketsOf(comms[0], 1).slice(0, 4)) assert.equal(Math.round(bytesReceived(fd) / MiB), 2);
  });

  for (const [family, level, name] of [
    ['AF_INET', 0, 1],
    ['AF_INET6', 41, 67],
  ]) {
    test(`of ${family} has its communicator's traffic class at both ends`, async (t) => {
      const plain = await placedRanks(t, 'ab', { env: { NCCL_SOCKET_FAMILY: family } });
      const classy = await duplicate(t, plain, { trafficClass: 184 });
      await each(classy, (comm) => comm.barrier());
      const classOf = (comm) => socketOption(socketsOf(comm, 1 - comm.rank)[0], level, name)[0];
      assert.deepEqual([...plain, ...classy].map(classOf), [0, 0, 184, 184]);
    });
  }

  test('that is full holds up no collective, other peer, other direction or other communicator', async (t) => {
    const comms = await placedRanks(t, 'abc');
    const others = await duplicate(t, comms);
    const stuck = comms[0].send(floats(LARGE, 7), 1);
    assertFilled(await each(comms, (comm) => comm.allReduce(1)), 3);
    const pairs = [[comms[0], comms[2]], [comms[1], comms[0]], others];
    await each(pairs, ([from, to]) => Promise.all([from.send(floats(MiB), to.rank), to.recv(floats(MiB), from.rank)]));
    await assertPending(stuck);
    assertFilled(await comms[1].recv(floats(LARGE), 0), 7);
    await stuck;
  });

  test('keeps a message for a receive that was withdrawn, and wakes a rank that sleeps', async (t) => {
    const [a, b] = await placedRanks(t, 'ab');
    await failure(b.recv(floats(MiB), 0, { timeout: 20 }), 'Timeout');
    const received = b.recv(floats(MiB), 0);
    await assertPending(received);
    a.sendSync(floats(MiB, 2), 1);
    assertFilled(await received, 2);
  });

  test('is closed with its communicator, and the rest with the job', async (t) => {
    const sockets = () => descriptors().filter(({ target }) => target.startsWith('socket:')).length;
    // The earlier tests' sockets close in the background.
    outwaitNetwork(Infinity);
    const before = sockets();
    const comms = await placedRanks(t, 'aabc');
    for (let round = 0; round < 5; round++) {
      const children = await duplicate(t, comms);
      await each(children, (comm) => comm.allToAll(floats(4)));
      await each(children, (comm) => comm.destroy());
    }
    assert.ok(sockets() > before);
    await each(comms, (comm) => comm.destroy());
    await until(() => sockets() <= before);
  });
});

describe('nodes', () => {
  test('use shared memory inside and sockets between, also in a child', async (t) => {
    const comms = await placedRanks(t, 'abaab');
    const view = ({ localRank, localSize, nodeCount, peers }) =>
      `${localRank}/${localSize} of ${nodeCount}: ${peers.map(({ transport }) => transport).join(' ')}`;
    assert.equal(view(comms[3]), '2/3 of 2: P2P NET P2P P2P NET');
    const children = owned(t, await each(comms, (comm) => comm.split({ color: comm.rank >> 1, key: -comm.rank })));
    assert.deepEqual([children[0], children[3]].map(view), ['0/1 of 2: NET P2P', '0/2 of 1: P2P P2P']);
    assert.deepEqual(await each(children, (child, rank) => child.allReduce(rank)), [1, 1, 5, 5, 4]);
  });

  test('are divided further for a child that may not share memory, if the job has a network', async (t) => {
    const [spanning, local] = [await placedRanks(t, 'aab'), await localRanks(t, 2)];
    setEnv(t, NET);
    const children = await duplicate(t, spanning);
    assert.equal(children[0].nodeCount, 3);
    assertFilled(await each(children, (comm) => comm.allReduce(1)), 3);
    await each(local, (comm) => failure(comm.split({ color: 0 }), 'SystemError', /set them before init/));
  });

  test('must not ask for another network, though one node may', async (t) => {
    setEnv(t, { NCCL_NET: 'IB' });
    await localRanks(t, 2);
    await failure(placedRanks(t, 'ab'), 'InvalidUsage', /NCCL_NET is .IB., but the only network is Socket/);
  });

  test('in one thread refuse a Sync call that lacks a sibling', async (t) => {
    setEnv(t, NET);
    const comms = await localRanks(t, 2);
    const sums = comms.map(() => floats(MiB, 1));
    groupSync(() => comms.map((comm) => comm.allReduce(sums[comm.rank])));
    assertFilled(sums[1], 2);
    await failure(() => comms[0].barrierSync(), 'InvalidUsage', /rank 1 has not entered.*groupSync/);
  });

  test('64 ranks on 16 nodes all-reduce, with few sockets each', async (t) => {
    const comms = await placedRanks(
      t,
      Array.from({ length: 64 }, (_, rank) => rank >> 2),
    );
    for (const length of [1, 3000, 300_000]) {
      const sums = await each(comms, (comm) => comm.allReduce(floats(length, comm.rank)));
      for (const sum of sums) assertFilled(sum, 2016);
    }
    const sockets = comms.map((comm) => comms.flatMap(({ rank }) => socketsOf(comm, rank)).filter(isOpen).length);
    assert.ok(Math.max(...sockets) <= 3 * Math.log2(16), `${sockets}`);
  });
});

describe('ranks on different nodes', { concurrency: true }, () => {
  test('that disagree all get the majority and the odd call', async (t) => {
    const comms = await placedRanks(t, 'abcab');
    const odd = /ranks 0-1, 3-4: allReduce\(8 × float32, sum\)\n {2}rank 2: gather/;
    const call = (comm) => (comm.rank === 2 ? comm.gather(floats(8), { root: 2 }) : comm.allReduce(floats(8)));
    await each(comms, (comm) => failure(call(comm), 'Mismatch', odd, [2]));
  });

  test('that each wait for the other, so that no message shows it, are told', async (t) => {
    const comms = await placedRanks(t, 'ab');
    await each(comms, (comm) => failure(comm.gather(floats(1), { root: comm.rank }), 'Mismatch', /root 0.*root 1/s));
  });

  test('that each only send are told on closing, or once the sockets are full', async (t) => {
    const comms = await placedRanks(t, 'ab');
    const others = await duplicate(t, comms);
    const sendOwn = (comm, length) => comm.broadcast(floats(length), { root: comm.rank });
    await each(comms, (comm) => sendOwn(comm, 1));
    await comms[0].destroy();
    await failure(comms[1].destroy(), 'Mismatch', /root 0.*root 1/s);

    // One is further ahead than the logs reach.
    for (let turn = 0; turn < 100; turn++) await sendOwn(others[0], 1);
    await each(others, (comm) => failure(sendOwn(comm, LARGE), 'Mismatch', /disagree on operation 1:/));
  });

  test('are named when they are late, and the others are not', async (t) => {
    const comms = await placedRanks(t, 'abcdab');
    const punctual = comms.filter(({ rank }) => rank !== 3);
    const late = /rank 3 has not entered operation number 1/;
    await each(punctual, (comm) => failure(comm.barrier({ timeout: 30 }), 'Timeout', late, [3]));
  });

  test('hear of an abort, which spares the parent', async (t) => {
    const parents = await placedRanks(t, 'abcd');
    const comms = await duplicate(t, parents);
    const pending = [comms[0].recvValue(1), comms[1].barrier()];
    comms[3].abort('no more');
    await each(pending, (call) => failure(call, 'RemoteError', /Rank 3 failed.*no more/, [3]));
    await until(() => comms[2].error);
    assertFilled(await each(parents, (comm) => comm.allReduce(1)), 4);
  });

  test('still hear from each other when those between them have left', async (t) => {
    const comms = await placedRanks(t, 'abcdefgh');
    const children = await each(comms, (comm) => comm.split({ color: comm.rank % 4 === 3 ? 0 : null }));
    await each(comms, (comm) => comm.destroy());
    const [a, b] = owned(t, children.filter(Boolean));
    assert.deepEqual(await each([a, b], (comm) => comm.allReduce(1)), [2, 2]);
    const waiting = a.recvValue(1);
    await b.destroy();
    await failure(waiting, 'RemoteError', /Rank 1 closed after 1 operations/, [1]);
  });
});

for (const mode of MODES) {
  describe(`a ${mode} rank on another node`, { concurrency: true }, () => {
    const options = { mode, env: { ...process.env, ...NET } };

    test('that is killed is named by every survivor', async (t) => {
      const { comm, peers } = await withPeers(t, { ...options, size: 4 }, async (comm) => {
        await comm.allReduce(floats(LARGE));
        if (comm.rank === 2) comm.recvValueSync(0);
        await failure(() => comm.allReduceSync(floats(LARGE)), 'RemoteError', /Rank 2 died/, [2]);
      });
      await comm.allReduce(floats(MiB));
      const pending = Array.from({ length: 10 }, () => comm.allReduce(floats(MiB)));
      peers[2].kill();
      await each(pending, (call) => failure(call, 'RemoteError', /Rank 2 died/, [2]));
      assert.deepEqual([await peers[1].exited, await peers[3].exited], [0, 0]);
    });

    test('that exits has delivered what it sent, even with unread input', async (t) => {
      const { comm, peers } = await withPeers(t, options, async (comm) => {
        await comm.barrier();
        await comm.send(floats(5000, 5), 0);
        await comm.sendValue('last', 0);
        process.exit();
      });
      await comm.send(floats(1), 1);
      await comm.barrier();
      assert.equal(await peers[1].exited, 0);
      assertFilled(await comm.recv(floats(5000), 1), 5);
      assert.equal(await comm.recvValue(1), 'last');
      await failure(comm.recvValue(1), 'RemoteError', /Rank 1 closed after 1 operations/, [1]);
    });
  });
}

test('ranks connect, send and answer while their event loops are busy', async () => {
  await onRanks({ ranks: 2, env: NET }, async (comm) => {
    const data = floats(4 * LARGE, 1);
    const sum = comm.allReduce(data);
    busyUntil(() => data.at(-1) === 2);
    assertFilled(await sum, 2);
  });
});
