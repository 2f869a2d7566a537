import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { group, groupSync, Stream } from 'tsccl';
import { assertFilled, assertPending, delay, failure, floats, LARGE } from './support/kit.js';
import { duplicate, each, localRanks, MODES, onRanks } from './support/ranks.js';

/** Two ranks in this thread, with two communicators each. */
async function twoPairs(t, config) {
  const first = await localRanks(t, 2, config);
  return [first, await duplicate(t, first)];
}

describe('collectives', () => {
  test('pair up in call order, however far one rank runs ahead', async (t) => {
    const comms = await localRanks(t, 2);
    const calls = (comm) =>
      Array.from({ length: 200 }, (_, step) =>
        step % 3 ? comm.broadcast(comm.rank ? -1 : 2 * step) : comm.allReduce(step),
      );
    const early = calls(comms[0]);
    const expected = early.map((_, step) => 2 * step);
    assert.deepEqual(await Promise.all(calls(comms[1])), expected);
    assert.deepEqual(await Promise.all(early), expected);
  });

  test('on two communicators may be called in opposite orders', async (t) => {
    const [a, b] = await twoPairs(t);
    const sums = [a[0].allReduce(1), b[0].allReduce(10), b[1].allReduce(20), a[1].allReduce(2)];
    assert.deepEqual(await Promise.all(sums), [3, 30, 30, 3]);
  });

  test('a barrier ends only once every rank has entered it', async (t) => {
    const comms = await localRanks(t, 5);
    const early = comms.slice(0, 4).map((comm) => comm.barrier());
    await assertPending(...early);
    await Promise.all([...early, comms[4].barrier()]);
  });
});

describe('sends and receives', () => {
  for (const mode of MODES) {
    test(`complete when both ${mode} ranks send first, with Promise.all or in a group`, async () => {
      await onRanks({ ranks: 2, mode }, async (comm) => {
        const peer = 1 - comm.rank;
        for (const length of [2, 16 * MiB]) {
          const out = floats(length);
          for (const data of [floats(length), comm.alloc('float32', length)]) {
            const exchange = () => [comm.send(data, peer), comm.recv(out, peer)];
            const forms = [() => Promise.all(exchange()), () => group(exchange), () => groupSync(exchange)];
            for (const [index, form] of forms.entries()) {
              data.fill(10 * index + comm.rank + 1);
              await form();
              assertFilled(out, 10 * index + peer + 1);
            }
          }
        }
      });
    });
  }

  test('match first in, first out, whatever their sizes', async (t) => {
    const [sender, receiver] = await localRanks(t, 2);
    const lengths = Array.from({ length: 60 }, (_, index) => [0, 1, 30, 5000, 200_000][index % 5]);
    const sent = lengths.map((length, index) => sender.send(floats(length, index), 1));
    const received = await each(lengths, (length) => receiver.recv(floats(length), 0));
    for (const [index, array] of received.entries()) assertFilled(array, index);
    await Promise.all(sent);
  });

  test('that are unmatched hold up no collective, other peer or other direction', async (t) => {
    const comms = await localRanks(t, 3);
    const unmatched = [comms[0].send(floats(LARGE, 1), 1), comms[0].recv(floats(1), 2)];
    await each(comms, (comm) => comm.allReduce(floats(LARGE)));
    await Promise.all([comms[0].send(floats(LARGE), 2), comms[2].recv(floats(LARGE), 0)]);
    await Promise.all([comms[1].send(floats(LARGE), 0), comms[0].recv(floats(LARGE), 1)]);
    await assertPending(...unmatched);
    await Promise.all([comms[1].recv(floats(LARGE), 0), comms[2].send(floats(1), 0), ...unmatched]);
  });

  test('pass a collective that is waiting', async (t) => {
    const comms = await localRanks(t, 2);
    const waiting = comms[0].barrier();
    await Promise.all([comms[0].send(floats(LARGE), 1), comms[1].recv(floats(LARGE), 0)]);
    await Promise.all([waiting, comms[1].barrier()]);
  });

  test('work from a rank to itself, in either order', async (t) => {
    for (const comm of [...(await localRanks(t, 1)), (await localRanks(t, 3))[2]]) {
      for (const data of [floats(0), floats(3, 1), floats(LARGE, 2), comm.alloc('float32', LARGE).fill(3)]) {
        const receive = () => comm.recv(floats(data.length), comm.rank);
        assert.deepEqual((await Promise.all([comm.send(data, comm.rank), receive()]))[1], data);
        assert.deepEqual((await Promise.all([receive(), comm.send(data, comm.rank)]))[0], data);
      }
      comm.sendValueSync(new Map([[1, 2]]), comm.rank);
      assert.deepEqual(comm.recvValueAnySync(), { peer: comm.rank, value: new Map([[1, 2]]) });
    }
  });
});

describe('a receive from any rank', () => {
  test('takes waiting senders in turn, each in order', async (t) => {
    const [hub, ...senders] = await localRanks(t, 4);
    for (const comm of senders) for (let index = 0; index < 5; index++) await comm.sendValue(index, 0);
    for (let index = 0; index < 5; index++) {
      const round = [await hub.recvValueAny(), hub.recvValueAnySync(), await hub.recvValueAny()];
      assert.deepEqual(round.map(({ peer }) => peer).sort(), [1, 2, 3]);
      assertFilled(
        round.map(({ value }) => value),
        index,
      );
    }
  });

  test('never mixes the chunks of two senders', async (t) => {
    const [hub, ...senders] = await localRanks(t, 4);
    const outs = senders.map(() => floats(LARGE));
    const received = each(outs, (out) => hub.recvAny(out));
    await each(senders, (comm) => comm.send(floats(LARGE, comm.rank), 0));
    const peers = await received;
    for (const [index, peer] of peers.entries()) assertFilled(outs[index], peer);
    assert.deepEqual(peers.sort(), [1, 2, 3]);
  });

  test('shares messages with specific receives in call order', async (t) => {
    const [hub, one, two] = await localRanks(t, 3);
    const received = [hub.recvValue(1), hub.recvValue(1), hub.recvValueAny(), hub.recvValue(1), hub.recvValueAny()];
    for (const value of 'abcde') await one.sendValue(value, 0);
    assert.deepEqual(await Promise.all(received), ['a', 'b', { peer: 1, value: 'c' }, 'd', { peer: 1, value: 'e' }]);

    const specific = hub.recvValue(1);
    await two.sendValue('f', 0);
    assert.deepEqual(await hub.recvValueAny(), { peer: 2, value: 'f' });
    await one.sendValue('g', 0);
    assert.equal(await specific, 'g');
  });

  test('leaves a message to an earlier receive that is still waiting for its array', async (t) => {
    const [hub, one, two] = await localRanks(t, 3);
    const [shared, other] = [floats(1), floats(1)];
    const received = [hub.recv(shared, 2), hub.recv(shared, 1), hub.recvAny(other)];
    for (const value of [1, 2]) await one.send(floats(1, value), 0);
    await assertPending(...received);
    await two.send(floats(1, 9), 0);
    await Promise.all(received);
    assert.deepEqual([shared[0], other[0]], [1, 2]);
  });
});

describe('operations on the same bytes', () => {
  // Offsets in bytes of the second operation's range, against the first's 16 to 32.
  const ranges = {
    same: [16, 32],
    inside: [20, 24],
    around: [0, 64],
    'one byte in': [31, 40],
    after: [32, 40],
    before: [0, 16],
  };
  for (const [first, second] of [
    ['writes', 'reads'],
    ['writes', 'writes'],
    ['reads', 'writes'],
    ['reads', 'reads'],
  ]) {
    test(`wait only if they must when one ${first} and the next ${second}`, async (t) => {
      const check = async ([name, [start, end]]) => {
        const [a, b] = await twoPairs(t);
        const bytes = new Uint8Array(64);
        const use = (comm, how, array) =>
          how === 'reads' ? comm.allGather(array) : comm.broadcast(null, { root: 1, out: array });
        const answer = (comm, how, array) =>
          how === 'reads' ? comm.allGather(array) : comm.broadcast(array, { root: 1 });
        const earlier = use(a[0], first, new Float32Array(bytes.buffer, 16, 4));
        const later = use(b[0], second, bytes.subarray(start, end));
        const answered = answer(b[1], second, new Uint8Array(end - start));
        if (name === 'after' || name === 'before' || `${first} ${second}` === 'reads reads') await later;
        else await assertPending(later);
        await Promise.all([earlier, later, answered, answer(a[1], first, floats(4))]);
      };
      await each(Object.entries(ranges), check);
    });
  }

  test('wait for every earlier reader, and for each array of a list', async (t) => {
    const comms = await localRanks(t, 3);
    const [x, y] = [floats(LARGE, 1), floats(4, 1)];
    const sends = [1, 2].map((peer) => comms[0].send(x, peer));
    const sums = each(comms, (comm, rank) => comm.allReduce(rank === 0 ? [y, x] : [floats(4, 1), floats(LARGE, 1)]));
    const forwarded = comms[0].send(y, 0);
    assertFilled(await comms[2].recv(floats(LARGE), 0), 1);
    await assertPending(sums, forwarded);
    assertFilled(await comms[1].recv(floats(LARGE), 0), 1);
    assertFilled(await comms[0].recv(floats(4), 0), 3);
    await Promise.all([sums, forwarded, ...sends]);
  });

  test('fail rather than read what a failed operation was to write', async (t) => {
    const [a, b] = await twoPairs(t);
    const data = floats(4, 1);
    const chain = [a[0].allReduce(data), b[0].allReduce(data), b[1].allReduce(floats(4, 1))];
    a[1].abort();
    await each(['RemoteError', 'Aborted', 'RemoteError'], (code, index) => failure(chain[index], code));
  });

  for (const mode of MODES) {
    test(`give the sequential answer in a chain that ${mode} ranks never await`, async () => {
      await onRanks({ ranks: 3, mode }, async (world) => {
        const { rank } = world;
        const comms = [world];
        for (const key of [rank, -rank, 0]) comms.push(await world.split({ color: 0, key }));
        for (const length of [1, 3000, 200_000]) {
          for (const make of [floats, (n) => world.alloc('float32', n)]) {
            const [a, b, all] = [make(length).fill(rank + 1), make(length), make(3 * length)];
            if (rank === length % 3) busy(5);
            const chain = [
              comms[0].scan(a), // 1, 3, 6
              comms[1].send(a, (rank + 1) % 3),
              comms[1].recv(b, (rank + 2) % 3), // 6, 1, 3
              comms[2].allGather(b, { out: all }), // 3, 1, 6 everywhere
              comms[3].reduceScatter(all, { out: a }), // 9, 3, 18
              comms[0].allReduce(a, { out: all.subarray(length, 2 * length) }), // 30
              comms[1].allReduce(all), // 9, 90, 18 everywhere
            ];
            await chain.at(-1);
            for (const [block, value] of [9, 90, 18].entries()) {
              assertFilled(all.subarray(block * length, (block + 1) * length), value);
            }
            assertFilled(a, [9, 3, 18][rank]);
          }
        }
      });
    });
  }
});

describe('a receive that was given up while it waited for another operation', () => {
  async function givenUp(receive) {
    const controller = new AbortController();
    const rejected = failure(receive(controller.signal), 'Aborted');
    return () => {
      controller.abort();
      return rejected;
    };
  }

  test('holds up nothing that uses its array, called before or after', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const data = floats(4, 1);
    const first = comm.recv(floats(4), 1);
    const cancel = await givenUp((signal) => comm.recv(data, 1, { signal }));
    const before = comm.allReduce(data);
    await cancel();
    await Promise.all([before, peer.allReduce(floats(4, 1))]);
    await Promise.all([comm.allReduce(data), peer.allReduce(floats(4, 1))]);
    assertFilled(data, 3);
    await peer.send(floats(4, 5), 0);
    assertFilled(await first, 5);
  });

  test('holds up no later receive, and leaves its array in order', async (t) => {
    const [comm, one, two] = await localRanks(t, 3);
    const data = floats(4);
    const first = comm.recv(data, 2);
    await (await givenUp((signal) => comm.recv(data, 1, { signal })))();
    const forwarded = comm.send(data, 1);
    for (const receive of [(out) => comm.recv(out, 1), (out) => comm.recvAny(out)]) {
      await Promise.all([receive(floats(1)), one.send(floats(1), 0)]);
    }
    await two.send(floats(4, 7), 0);
    assertFilled(await one.recv(floats(4), 0), 7);
    await Promise.all([first, forwarded]);
  });

  test('leaves the receives around it in order', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const first = comm.recvValue(1);
    const cancel = await givenUp((signal) => comm.recvValue(1, { signal }));
    const rest = [comm.recvValue(1), comm.recvValueAny()];
    await cancel();
    await assertPending(first, ...rest);
    for (const value of 'abc') await peer.sendValue(value, 0);
    assert.deepEqual(await Promise.all([first, ...rest]), ['a', 'b', { peer: 1, value: 'c' }]);
  });

  test('lets its stream go on, but not past earlier operations on it', async (t) => {
    const [comm, one, two] = await localRanks(t, 3);
    const stream = new Stream();
    const outside = comm.recvValue(1);
    let cancelling;
    const grouped = group(() => {
      comm.recvValue(2, { stream });
      cancelling = [1, 2].map((peer) => givenUp((signal) => comm.recvValue(peer, { stream, signal })));
    });
    const later = comm.sendValue('later', 2, { stream });
    for (const cancel of await Promise.all(cancelling)) await cancel();
    await assertPending(later);
    await two.sendValue('', 0);
    await each([stream.synchronize(), grouped], (pending) => failure(pending, 'Aborted'));
    assert.equal(await two.recvValue(0), 'later');
    await Promise.all([outside, one.sendValue('', 0)]);
  });
});

describe('a stream', () => {
  test('runs its operations one after another, on any communicators, beside other streams', async (t) => {
    const [a, b] = await twoPairs(t);
    const [stream, other] = [new Stream(), new Stream()];
    const first = a[0].recv(floats(1), 1, { stream });
    b[0].sendValue('second', 1, { stream });
    a[0].sendValue('free', 1, { stream: other });
    await other.synchronize();
    assert.equal(await a[1].recvValue(0), 'free');
    const second = b[1].recvValue(0);
    const synchronized = stream.synchronize();
    await assertPending(first, second, synchronized);
    await a[1].send(floats(1), 0);
    await synchronized;
    assert.equal(await second, 'second');
  });

  test('orders a Sync call too', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const stream = new Stream();
    const out = floats(16 * LARGE);
    const sent = peer.send(floats(out.length, 1), 0);
    comm.recv(out, 1, { stream });
    comm.sendValueSync('done', 1, { stream });
    assert.equal(out.at(-1), 1);
    await sent;
  });

  test('reports its first failure once, and raises no unhandled rejection', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const stream = new Stream();
    comm.recv(floats(1), 1, { stream, timeout: 1 });
    comm.sendValue('still sent', 1, { stream });
    await failure(stream.synchronize(), 'Timeout');
    await stream.synchronize();
    assert.equal(await peer.recvValue(0), 'still sent');

    comm.send(floats(1), 7, { stream });
    comm.send('text', 1, { stream });
    await delay(1);
    await failure(stream.synchronize(), 'InvalidArgument', /`peer`/);

    comm.barrier({ stream });
    comm.abort();
    comm.barrier({ stream });
    await delay(1);
    await failure(stream.synchronize(), 'Aborted');
  });

  test('waits for the point that another recorded, and no further', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const [producer, consumer] = [new Stream(), new Stream()];
    consumer.wait(producer.record());
    comm.recvValue(1, { stream: producer });
    const event = producer.record();
    const afterEvent = comm.recvValue(1, { stream: producer });
    consumer.wait(event);
    const waits = [consumer.synchronize(), event.synchronize(), comm.sendValue('', 1, { stream: consumer })];
    await assertPending(...waits);
    await peer.sendValue('', 0);
    await Promise.all(waits);
    await assertPending(afterEvent);
    await Promise.all([peer.sendValue('', 0), producer.synchronize()]);
  });

  test('takes a group as one operation', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const stream = new Stream();
    const out = floats(LARGE);
    comm.recvValue(1, { stream });
    const grouped = group(() => {
      comm.send(floats(LARGE, 1), 0, { stream });
      comm.recv(out, 0, { stream });
      comm.barrier({ stream });
    });
    const after = comm.sendValue('', 1, { stream });
    await assertPending(grouped, after);
    assertFilled(out, 0);
    await peer.sendValue('', 0);
    await assertPending(grouped, after);
    await Promise.all([peer.barrier(), stream.synchronize()]);
    assertFilled(out, 1);
  });
});

describe('launchOrderImplicit', () => {
  for (const launchOrderImplicit of [true, false]) {
    test(`${launchOrderImplicit} ${launchOrderImplicit ? 'makes' : 'does not make'} a collective wait for the last`, async (t) => {
      const [a, b] = await twoPairs(t, { launchOrderImplicit });
      const first = a[0].allReduce(1);
      const second = b[0].broadcast(5);
      await Promise.all([b[0].sendValue('messages pass', 1), b[1].recvValue(0)]);
      await (launchOrderImplicit ? assertPending(second) : second);
      assert.deepEqual(await Promise.all([first, a[1].allReduce(2), second, b[1].broadcast(0)]), [3, 3, 5, 5]);
    });
  }

  test('takes a group as one operation', async (t) => {
    const [a, b] = await twoPairs(t, { launchOrderImplicit: true });
    const grouped = group(() => [a[0].barrier(), b[0].barrier()]);
    const after = b[0].broadcast(5);
    await b[1].barrier();
    await assertPending(grouped, after);
    await Promise.all([a[1].barrier(), b[1].broadcast(0), grouped, after]);
  });
});

describe('a group', () => {
  /** Nothing was sent, and no turn was used. */
  async function assertUntouched([comm, peer]) {
    await comm.sendValue('first', 1);
    assert.equal(await peer.recvValue(0), 'first');
    assert.deepEqual(await Promise.all([comm.allReduce(1), peer.allReduce(1)]), [2, 2]);
  }
  const someCalls = (comm) => [comm.sendValue('from the group', 1), comm.barrier()];

  test('starts nothing until the outermost function returns', async (t) => {
    const comms = await localRanks(t, 2);
    const outs = [floats(1), floats(1)];
    let inner;
    groupSync(() => {
      inner = group(() => comms.map((comm, rank) => comm.allReduce(floats(1, 1), { out: outs[rank] })));
      groupSync(() => comms.map((comm, rank) => comm.allReduce(outs[rank])));
      assertFilled(outs[0], 0);
    });
    assert.deepEqual(outs, [floats(1, 4), floats(1, 4)]);
    await inner;
  });

  test('may be empty', async () => {
    assert.equal(await group(() => {}), undefined);
    assert.equal(
      groupSync(() => {}),
      undefined,
    );
  });

  test('whose function throws starts nothing, nested calls included', async (t) => {
    const comms = await localRanks(t, 2);
    const thrown = new Error('changed my mind');
    let calls;
    const body = () => {
      calls = someCalls(comms[0]);
      groupSync(() => calls.push(comms[0].barrier()));
      throw thrown;
    };
    await assert.rejects(group(body), thrown);
    assert.throws(() => groupSync(body), thrown);
    await assert.rejects(
      group(() => [group(body)]),
      thrown,
    );
    for (const call of calls) assert.equal((await failure(call, 'Aborted')).cause, thrown);
    await assertUntouched(comms);
  });

  test('refuses an async function, a Sync call, and a send that overlaps a receive', async (t) => {
    const comms = await localRanks(t, 2);
    const [comm] = comms;
    const data = floats(8);
    const asynchronous = async () => someCalls(comm);
    for (const [body, message] of [
      [asynchronous, /async/],
      [asynchronous.bind(null), /async/],
      [() => [someCalls(comm), comm.barrierSync()], /Sync call/],
      [() => [comm.send(data, 1), comm.recv(data, 1)], /overlaps/],
      [() => [comm.recvAny(data.subarray(3)), groupSync(() => comm.send(data.subarray(0, 4), 1))], /overlaps/],
    ]) {
      await failure(group(body), 'InvalidUsage', message);
      await failure(() => groupSync(body), 'InvalidUsage', message);
    }
    await assertUntouched(comms);
  });

  test('reports a refused call once the others have ended', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const out = floats(LARGE);
    const body = () => [comm.send(floats(LARGE, 1), 1), comm.send(out, 5), peer.recv(out, 0)];
    await failure(group(body), 'InvalidArgument', /`peer`/);
    assertFilled(out, 1);
  });

  test('reports the failure that came first, not those that followed from it', async (t) => {
    const [a, b] = await twoPairs(t);
    const data = floats(1);
    const grouped = group(() => [a[0].recvValue(1), b[0].allReduce(data), a[0].allReduce(data)]);
    b[1].abort('the cause');
    await failure(grouped, 'RemoteError', /the cause/, [1]);
  });

  test('does not start on a communicator that its function closed', async (t) => {
    const [comm] = await localRanks(t, 2);
    await failure(
      group(() => [comm.barrier(), comm.abort()]),
      'Aborted',
    );
  });
});

describe('Sync calls', () => {
  test('drive the promises before them', async (t) => {
    const comms = await localRanks(t, 2);
    const arrays = [floats(LARGE, 1), floats(LARGE, 2)];
    const pending = [comms[0].allReduce(arrays[0]), comms[0].allReduce(arrays[0]), comms[0].allGatherValue('a')];
    pending.push(comms[1].allReduce(arrays[1]));
    assertFilled(comms[1].allReduceSync(arrays[1]), 6);
    assert.deepEqual(comms[1].allGatherValueSync('b'), ['a', 'b']);
    assert.deepEqual((await Promise.all(pending))[2], ['a', 'b']);
    assertFilled(arrays[0], 6);
  });

  test('that need a sibling which has not called are refused, and point to groupSync', async (t) => {
    for (const call of [(comm) => comm.allReduceSync(1), (comm) => comm.sendSync(floats(LARGE), 1)]) {
      const [comm] = await localRanks(t, 2);
      await failure(() => call(comm), 'InvalidUsage', /groupSync/);
    }
    const comms = await localRanks(t, 2);
    await failure(() => comms[0].recvValueSync(1), 'InvalidUsage', /groupSync/);
    groupSync(() => comms.map((comm) => comm.barrier()));
    await failure(() => groupSync(() => comms[0].barrier()), 'InvalidUsage');
  });

  test('go on once what they waited for has failed', async (t) => {
    const [a, b] = await twoPairs(t);
    const stream = new Stream();
    a[0].barrier({ stream });
    a[1].abort();
    b[0].sendValueSync('sent', 1, { stream });
    assert.equal(b[1].recvValueSync(0), 'sent');
  });

  test('on a communicator of one wait for an operation that needs another process', async () => {
    await onRanks({ ranks: 2 }, async (comm) => {
      const solo = await comm.split({ color: comm.rank });
      const data = floats(4, 1);
      if (comm.rank === 1) await delay(100);
      const pending = comm.allReduce(data);
      assertFilled(solo.allReduceSync(data, { scale: 3 }), 6);
      await pending;
    });
  });
});
