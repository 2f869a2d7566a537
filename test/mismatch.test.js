import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { group, groupSync } from 'tsccl';
import { assertFilled, failure, floats, LARGE } from './support/kit.js';
import { duplicate, each, localRanks, MODES, onRanks, runScript } from './support/ranks.js';

/** Every rank must fail alike. Gives rank 0's message. */
async function disagree(comms, call, ranks) {
  const errors = await each(comms, (comm, rank) => failure(call(comm, rank), 'Mismatch', /./, ranks));
  for (const [rank, error] of errors.entries()) {
    assert.equal(error.message, errors[0].message);
    assert.equal(comms[rank].error.message, error.message);
  }
  return errors[0].message;
}

/** For calls in which some ranks only send: each rank fails in it or in the next. Gives those whose call succeeded. */
async function disagreeByNextCall(comms, call) {
  const succeeded = [];
  await each(comms, (comm, rank) =>
    failure(async () => {
      await call(comm, rank);
      succeeded.push(rank);
      await comm.barrier();
    }, 'Mismatch'),
  );
  return succeeded.sort();
}

describe('lengths that differ', () => {
  // Either side of: a mailbox's two sizes, one shot against two, lending, and a chunk.
  const pairs = [409600, 409598, 1, 2, 0, 1, 8, 9, 24, 25, 1024, 1025, 2048, 2047, 16384, 16385, 1, LARGE];
  for (const algorithm of ['DDA', 'Ring']) {
    test(`fail every rank of an allReduce by ${algorithm}, showing both`, async (t) => {
      const jobs = Array.from({ length: pairs.length / 2 }, async (_, index) => {
        const [odd, usual] = pairs.slice(2 * index);
        const comms = await localRanks(t, 4, { algorithm });
        await each(comms, (comm) => comm.barrier());
        const message = await disagree(comms, (comm, rank) => comm.allReduce(floats(rank === 0 ? odd : usual)), [0]);
        assert.match(message, /operation 2:/);
        assert.ok(message.includes(`ranks 1-3: allReduce(${usual} × float32, sum)\n  rank 0: allReduce(${odd} × `));
      });
      await Promise.all(jobs);
    });

    test(`let only ranks that sent succeed, whichever rank is odd, by ${algorithm}`, async (t) => {
      const calls = {
        allGather: [(comm, n) => comm.allGather(floats(n)), []],
        reduceScatter: [(comm, n) => comm.reduceScatter(floats(3 * n)), []],
        allToAll: [(comm, n) => comm.allToAll(floats(3 * n)), []],
        scan: [(comm, n) => comm.scan(floats(n)), [0]],
        broadcast: [(comm, n) => comm.broadcast(floats(n), { root: 1 }), [1]],
        scatter: [(comm, n) => comm.scatter(floats(3 * n), { root: 1, out: floats(n) }), [1]],
        reduce: [(comm, n) => comm.reduce(floats(n), { root: 1 }), [0, 2]],
        gather: [(comm, n) => comm.gather(floats(n), { root: 1 }), [0, 2]],
      };
      const check = async (name, odd, length) => {
        const [call, senders] = calls[name];
        const comms = await localRanks(t, 3, { algorithm });
        const succeeded = await disagreeByNextCall(comms, (comm, rank) => call(comm, length + (rank === odd ? 1 : 0)));
        const wrong = succeeded.filter((rank) => !senders.includes(rank));
        assert.deepEqual(wrong, [], `${name} of ${length}, rank ${odd} odd`);
      };
      for (const length of [0, 5, 40_000]) {
        await Promise.all(Object.keys(calls).flatMap((name) => [0, 1, 2].map((odd) => check(name, odd, length))));
      }
    });
  }

  test('are caught in uneven counts and in lists with equal totals', async (t) => {
    const counts = (rank) => (rank === 2 ? [2, 1, 3] : [1, 2, 3]);
    const gathered = (comm, rank) => comm.allGather(floats(rank + 1), { counts: counts(rank) });
    assert.match(await disagree(await localRanks(t, 3), gathered, [2]), /uneven parts/);
    await disagree(
      await localRanks(t, 3),
      (comm, rank) => comm.reduceScatter(floats(6), { counts: counts(rank) }),
      [2],
    );
    await disagree(await localRanks(t, 3), (comm, rank) => comm.allReduce(counts(rank).map((n) => floats(n))), [2]);
  });

  test('between the two ends of an allToAll block name both', async (t) => {
    const comms = await localRanks(t, 3);
    const recvCounts = (rank) => [rank === 2 ? 3 : 2, 2, 2];
    const succeeded = await disagreeByNextCall(comms, (comm, rank) =>
      comm.allToAll(floats(6), { sendCounts: [2, 2, 2], recvCounts: recvCounts(rank) }),
    );
    assert.ok(!succeeded.includes(2));
    assert.match(comms[1].error.message, /rank 0 .*2 × float32.*\n.*rank 2 .*3 × float32/);
    assert.deepEqual(comms[1].error.ranks, [0, 2]);
  });
});

describe('calls that differ', () => {
  const usual = (comm) => comm.allReduce(floats(8));
  const variants = [
    [usual, (comm) => comm.allGather(floats(8)), 'allReduce(8 × float32, sum)', 'allGather(8 × float32)'],
    [
      usual,
      (comm) => comm.allReduce(floats(8), { op: 'max' }),
      'allReduce(8 × float32, sum)',
      'allReduce(8 × float32, max)',
    ],
    [usual, (comm) => comm.allReduce(new Int32Array(8)), 'allReduce(8 × float32, sum)', 'allReduce(8 × int32, sum)'],
    [usual, (comm) => comm.barrier(), 'allReduce(8 × float32, sum)', 'barrier()'],
    [(comm) => comm.allGatherValue(1), (comm) => comm.split({ color: 0 }), 'allGatherValue()', 'split()'],
    [
      (comm) => comm.broadcast(floats(LARGE)),
      (comm) => comm.broadcast(floats(LARGE), { root: 1 }),
      `broadcast(${LARGE} × float32, root 0)`,
      `broadcast(${LARGE} × float32, root 1)`,
    ],
    [
      (comm) => comm.allReduce(new Uint16Array(8), { dtype: 'float16' }),
      (comm) => comm.allReduce(new Uint16Array(8), { dtype: 'bfloat16' }),
      'allReduce(8 × float16, sum)',
      'allReduce(8 × bfloat16, sum)',
    ],
  ];
  for (const [most, odd, mostText, oddText] of variants) {
    test(`show ${mostText} against ${oddText}`, async (t) => {
      const message = await disagree(await localRanks(t, 4), (comm, rank) => (rank === 2 ? odd : most)(comm), [2]);
      assert.ok(message.includes(`operation 1:\n  ranks 0-1, 3: ${mostText}\n  rank 2: ${oddText}\n`), message);
    });
  }

  test('blame both ranks when there is no majority', async (t) => {
    await disagree(await localRanks(t, 2), (comm, rank) => comm.allReduce(floats(rank + 1)), [0, 1]);
  });

  test('are caught when every rank waits and none sends', async (t) => {
    await disagree(await localRanks(t, 2), (comm, rank) => comm.broadcast(floats(4), { root: 1 - rank }), [0, 1]);
  });

  test('are reported without waiting for a rank that never calls', async (t) => {
    const comms = await localRanks(t, 3);
    await disagree(comms.slice(0, 2), (comm, rank) => comm.allReduce(floats(rank + 1)), [0, 1]);
    await failure(comms[2].barrier(), 'Mismatch');
  });

  test('fail the operations queued behind them, and no other communicator', async (t) => {
    const comms = await localRanks(t, 2);
    const others = await duplicate(t, comms);
    await each(comms, (comm, rank) =>
      each([comm.allReduce(floats(rank + 1)), comm.barrier(), comm.recv(floats(1), 1 - rank)], (pending) =>
        failure(pending, 'Mismatch', /operation 2/),
      ),
    );
    assert.deepEqual(await each(others, (comm) => comm.allReduce(1)), [2, 2]);
  });

  test('are reported by a group', async (t) => {
    const calls = (comms) => () => comms.map((comm, rank) => comm.allReduce(floats(rank + 1)));
    await failure(group(calls(await localRanks(t, 2))), 'Mismatch');
    const blocking = calls(await localRanks(t, 2));
    await failure(() => groupSync(blocking), 'Mismatch');
  });
});

describe('when each rank takes itself for the root', () => {
  const bothSend = (comms) => each(comms, (comm, rank) => comm.broadcast(floats(4, rank), { root: rank }));
  const BOTH = /operation 1:\n.*root 0.*\n.*root 1/;

  test('the next operation says so', async (t) => {
    const comms = await localRanks(t, 2);
    await bothSend(comms);
    const data = floats(4, 7);
    const next = (comm, rank) => comm.broadcast(rank === 0 ? floats(4, 9) : data).then(() => comm.barrier());
    assert.match(await disagree(comms, next), BOTH);
    assertFilled(data, 7);
  });

  test('a loop of such calls ends', async (t) => {
    const forever = async (comm, root) => {
      for (;;) await comm.broadcast(floats(4), { root });
    };
    assert.match(await disagree(await localRanks(t, 2), forever), BOTH);
  });

  test('destroy says so', async (t) => {
    const comms = await localRanks(t, 2);
    await bothSend(comms);
    for (const comm of comms) await failure(comm.destroy(), 'Mismatch', BOTH);
  });

  test('a script that just ends says so, and fails', async () => {
    const { status, stderr } = await runScript(async () => {
      for (const comm of await initAll(2)) await comm.broadcast(floats(4), { root: comm.rank });
    });
    assert.equal(status, 1);
    assert.match(stderr, BOTH);
  });
});

describe('a send and its receive', () => {
  const variants = {
    'a longer receive': [(comm) => comm.send(floats(4, 1), 1), floats(5), /sent 4 × float32.*receives 5 × float32/],
    'a shorter receive': [(comm) => comm.send(floats(LARGE, 1), 1), floats(LARGE - 1), /receives 1048575 × /],
    'an empty send': [(comm) => comm.send(floats(0), 1), floats(1), /sent 0 × float32/],
    'another type': [(comm) => comm.send(new Int32Array(4).fill(1), 1), floats(4), /sent 4 × int32/],
    'a value for an array': [(comm) => comm.sendValue('text', 1), new Uint8Array(8), /sent a value/],
  };
  for (const [name, [send, out, message]] of Object.entries(variants)) {
    test(`disagree with ${name}, and nothing is written`, async (t) => {
      for (const receive of [(comm) => comm.recv(out, 0), (comm) => comm.recvAny(out)]) {
        const [sender, receiver] = await localRanks(t, 2);
        const sent = send(sender).then(() => sender.barrier());
        await each([sent, receive(receiver)], (pending) => failure(pending, 'Mismatch', message, [0, 1]));
        assertFilled(out, 0);
      }
    });
  }

  test('disagree with an array for a value', async (t) => {
    const [sender, receiver] = await localRanks(t, 2);
    await sender.send(new Uint8Array(3), 1);
    await failure(receiver.recvValue(0), 'Mismatch', /sent 3 × uint8.*receives a value/);
  });
});

describe('a refused collective', () => {
  const refuse = (comm) => failure(comm.allReduce(floats(2), { op: 'xor' }), 'InvalidArgument', /`op`/);

  test('leaves the communicator usable if every rank refused, whatever the reason', async (t) => {
    const comms = await localRanks(t, 3);
    await refuse(comms[0]);
    await failure(() => comms[1].broadcastSync(floats(2), { root: 9 }), 'InvalidArgument');
    await failure(comms[2].barrier({ signal: AbortSignal.abort() }), 'Aborted');
    assert.deepEqual(await each(comms, (comm) => comm.allReduce(1)), [3, 3, 3]);
    await each(comms, (comm) => comm.destroy());
  });

  test('takes its turn behind pending operations, and inside a group', async (t) => {
    const comms = await localRanks(t, 2);
    const calls = (comm) => [comm.allReduce(1), refuse(comm), comm.allReduce(2)];
    const early = calls(comms[0]);
    let late;
    await failure(
      group(() => (late = calls(comms[1]))),
      'InvalidArgument',
    );
    for (const [first, , last] of await each([early, late], (all) => Promise.all(all))) {
      assert.deepEqual([first, last], [2, 4]);
    }
  });

  test('on one rank fails all, and its retry pairs with nothing', async (t) => {
    const comms = await localRanks(t, 3);
    await refuse(comms[1]);
    const message = await disagree(comms, (comm) => comm.allReduce(floats(2, 1)), [1]);
    assert.match(message, /operation 1:.*rank 1: a call that was refused/s);
  });

  test('on one rank fails the others though it makes no further call', async (t) => {
    const comms = await localRanks(t, 3);
    await refuse(comms[1]);
    await disagree([comms[0], comms[2]], (comm) => comm.barrier(), [1]);
    assert.equal(comms[1].error.code, 'Mismatch');
  });

  test('is noticed however many more follow it', async (t) => {
    const comms = await localRanks(t, 2);
    for (let count = 0; count < 200; count++) await refuse(comms[1]);
    await failure(comms[0].barrier(), 'Mismatch', /operation 1/);
  });
});

for (const mode of MODES) {
  test(`${mode} ranks learn of a disagreement in both forms, with the call site`, async () => {
    await onRanks({ ranks: 4, mode }, async (world) => {
      function blockingStep(comm, data) {
        if (comm.rank === 2) comm.allGatherSync(data);
        else comm.allReduceSync(data);
      }
      async function awaitedStep(comm, data) {
        await (comm.rank === 2 ? comm.allReduce(data.subarray(2)) : comm.allReduce(data));
      }
      for (const step of [blockingStep, awaitedStep]) {
        for (const data of [floats(3), floats(409600), world.alloc('float32', 409600)]) {
          const comm = await world.split({ color: 0 });
          const error = await failure(() => step(comm, data), 'Mismatch', /operation 1:.*rank 2: /s);
          assert.ok(error.ranks.includes(2));
          assert.ok(error.stack.includes(step.name), error.stack);
          await comm.destroy();
        }
      }
    });
  });
}
