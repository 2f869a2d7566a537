import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { createUniqueId, init } from 'tsccl';
import { Ballot } from '../dist/health/ballot.js';
import { giveState, takeState } from '../dist/memory/records.js';
import { MEMBER_BYTES } from '../dist/transports/geometry.js';
import { assertFilled, assertPending, failure, floats, LARGE, PATIENCE, sharedBytes } from './support/kit.js';
import { NET, placedRanks } from './support/network.js';
import { each, localRanks, MODES, owned, setEnv, withPeers } from './support/ranks.js';

const PLACEMENTS = { 'one node': (t) => localRanks(t, 5), 'three nodes': (t) => placedRanks(t, 'abcab') };

/** Checks that these work, and gives each one's former rank. */
async function formerRanks(t, comms) {
  owned(t, comms);
  const gathered = await each(comms, (comm) => comm.allGatherValue(comm.parentRanks[comm.rank]));
  for (const comm of comms) assert.deepEqual(comm.parentRanks, gathered[0]);
  return gathered[0];
}

for (const [where, make] of Object.entries(PLACEMENTS)) {
  describe(`shrink, on ${where},`, () => {
    test('leaves out the ranks that have gone, rank 0 too, after a failure', async (t) => {
      const [first, ...rest] = await make(t);
      const pending = rest.map((comm) => failure(comm.allReduce(floats(LARGE)), 'RemoteError', /./, [0]));
      first.abort();
      await Promise.all(pending);
      await rest.splice(1, 1)[0].destroy();
      assert.deepEqual(await formerRanks(t, await each(rest, (comm) => comm.shrink())), [1, 3, 4]);
    });

    test('leaves out every rank that anyone excludes, without waiting for it, and spares the parent', async (t) => {
      const comms = await make(t);
      const excludes = { 0: [1], 2: [], 3: [3], 4: [1, 1] };
      const [a, b, gone, c] = await each(Object.entries(excludes), ([rank, exclude]) =>
        comms[rank].shrink({ exclude }),
      );
      assert.deepEqual([gone, await comms[1].shrink()], [null, null]);
      assert.deepEqual(await formerRanks(t, [a, b, c]), [0, 2, 4]);
      assertFilled(await each(comms, (comm) => comm.allReduce(1)), 5);
      assert.deepEqual(await formerRanks(t, await each(comms, (comm) => comm.shrink())), [0, 1, 2, 3, 4]);
    });

    test('gives null to a rank that would exclude those who have already left it out', async (t) => {
      const [early, late, ...rest] = await make(t);
      const others = rest.map(({ rank }) => rank);
      owned(t, [await early.shrink({ exclude: [1, ...others] })]);
      // Its notice goes before its goodbye.
      await early.destroy();
      await failure(late.recvValue(0), 'RemoteError');
      assert.equal(await late.shrink({ exclude: [0, ...others] }), null);
    });

    test('goes on when a rank that it waits for goes, and when the first to finish drops the parent', async (t) => {
      const [late, ...rest] = await make(t);
      const shrinking = each(rest, (comm) => comm.shrink().finally(() => comm.abort()));
      await assertPending(shrinking);
      late.abort();
      assert.deepEqual(await formerRanks(t, await shrinking), [1, 2, 3, 4]);
    });

    test('names a rank that does not call it, and can then be called without that', async (t) => {
      const rest = (await make(t)).slice(1);
      await each(rest, (comm) => failure(comm.shrink({ timeout: 300 }), 'Timeout', /waiting for rank 0 to call/, [0]));
      assert.deepEqual(await formerRanks(t, await each(rest, (comm) => comm.shrink({ exclude: [0] }))), [1, 2, 3, 4]);
    });
  });
}

test('shrink refuses bad arguments, a second call at once and a closed communicator, and heeds its signal', async (t) => {
  const [comm] = await localRanks(t, 2);
  for (const options of [
    null,
    [1],
    { exclude: 1 },
    { exclude: [2] },
    { exclude: ['1'] },
    { color: 0 },
    { timeout: -1 },
  ]) {
    await failure(comm.shrink(options), 'InvalidArgument');
  }
  const controller = new AbortController();
  const first = comm.shrink({ signal: controller.signal });
  await failure(comm.shrink(), 'InvalidUsage', /already shrinking/);
  controller.abort();
  await failure(first, 'Aborted');
  const second = comm.shrink();
  comm.abort();
  await failure(second, 'InvalidUsage', /destroyed or aborted/);
});

test('survivors agree whatever the order of their steps and of deaths', () => {
  const ballotBytes = 1024;
  const stride = MEMBER_BYTES + ballotBytes;
  const size = 5;
  const ranks = [...Array(size).keys()];
  const rank = fc.nat(size - 1);
  const event = fc.oneof(
    { weight: 8, arbitrary: fc.tuple(fc.constant('step'), rank) },
    fc.tuple(fc.constant('die'), rank),
  );
  const excludes = fc.array(fc.oneof({ weight: 6, arbitrary: fc.constant([]) }, fc.array(rank, { maxLength: 1 })), {
    minLength: size,
    maxLength: size,
  });
  const property = fc.property(fc.array(event, { maxLength: 40, size: 'max' }), excludes, (events, excluded) => {
    const memory = takeState((size * stride) / 8);
    const neighbours = ranks.map(() => ({ alive: true }));
    let regions = 0;
    const fabric = {
      neighbours,
      member: (other) => memory * 8 + other * stride,
      region: { geometry: { ballotBytes } },
    };
    const ballots = ranks.map((rank) => new Ballot({ ...fabric, rank }, () => ++regions));
    const decisions = [];
    const ending = Array.from({ length: size * size }, (_, index) => ['step', index % size]);
    for (const [what, rank] of [...events, ...ending]) {
      if (what === 'die') neighbours[rank].alive = false;
      else if (neighbours[rank].alive && decisions[rank] === undefined)
        decisions[rank] = ballots[rank].count(excluded[rank]);
    }
    giveState(memory, (size * stride) / 8);

    for (const rank of ranks.filter((candidate) => neighbours[candidate].alive)) {
      const decision = decisions[rank];
      assert.notEqual(decision, undefined);
      if (decision === null) assert.ok(excluded.flat().includes(rank));
      for (const other of decision?.survivors ?? []) {
        if (neighbours[other].alive) assert.deepEqual(decisions[other], decision);
        assert.ok(!excluded[rank].includes(other));
      }
    }
    // No region serves two memberships, even those of ranks that died.
    const users = new Map();
    for (const { survivors, regions } of decisions.filter(Boolean)) {
      for (const region of regions)
        assert.equal(users.get(region) ?? users.set(region, `${survivors}`).get(region), `${survivors}`);
    }
  });
  fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: 1000 });
});

for (const [name, options] of [
  ...MODES.map((mode) => [mode, { mode }]),
  ['socket', { env: { ...process.env, ...NET } }],
]) {
  test(`${name} ranks carry on after one is killed, and another while they shrink`, async (t) => {
    const before = sharedBytes('job');
    const { comm, peers } = await withPeers(t, { ...options, size: 4 }, async (comm) => {
      await comm.allReduce(floats(LARGE));
      if (comm.rank === 3) comm.recvValueSync(0);
      await failure(comm.barrier(), 'RemoteError', /Rank 3 died/);
      if (comm.rank === 1) await delay(PATIENCE);
      const smaller = await comm.shrink();
      await comm.destroy();
      await smaller.allReduce(comm.rank);
    });
    await comm.allReduce(floats(LARGE));
    peers[3].kill();
    await failure(comm.barrier(), 'RemoteError', /Rank 3 died/, [3]);
    const shrinking = comm.shrink();
    await assertPending(shrinking);
    peers[1].kill();
    const [smaller] = owned(t, [await shrinking]);
    assert.deepEqual([smaller.parentRanks, await smaller.allReduce(0)], [[0, 2], 2]);
    await comm.destroy();
    assert.ok(sharedBytes('job') - before < 2 ** 19, 'the memory of the old communicator is returned');
    assert.equal(await peers[2].exited, 0);
  });
}

describe('grow', () => {
  const enter = (id, rank, size) => init({ id, rank, size, timeout: PATIENCE });

  test('keeps the ranks of members, who need only one id between them, and adds newcomers on any node', async (t) => {
    const comms = await localRanks(t, 2);
    const id = createUniqueId();
    const joining = [comms[0].grow({ size: 4 }), comms[1].grow({ size: 4, id }), enter(id, 2, 4)];
    await assertPending(...joining);
    setEnv(t, { NCCL_HOSTID: 'elsewhere' });
    const grown = await Promise.all([...joining, enter(id, 3, 4)]);
    assert.deepEqual(await formerRanks(t, grown), [0, 1, null, null]);
    assert.equal(grown[0].nodeCount, 2);
    await each(comms, (comm) => comm.destroy());
    assertFilled(await each(grown, (comm) => comm.allReduce(1)), 4);
  });

  test('orders calls on the old and the new communicator as those of one rank', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const id = createUniqueId();
    const grown = owned(t, await each([comm, peer], (member) => member.grow({ size: 2, id })));
    const data = floats(4);
    const pending = [comm.recv(data, 1), grown[0].send(data, 1)];
    await peer.send(floats(4, 3), 0);
    assertFilled(await grown[1].recv(floats(4), 0), 3);
    await Promise.all(pending);
  });

  test('that fails leaves the communicator usable', async (t) => {
    const comms = await localRanks(t, 2);
    const id = createUniqueId();
    const cases = [
      [() => ({ size: 3, id, timeout: 200 }), 'Timeout', /waiting for rank 2 to join/],
      [() => ({ size: 3, id, signal: AbortSignal.abort() }), 'Aborted', /aborted/],
      [(rank) => ({ size: 3 + rank, id }), 'Mismatch', /`size` in grow\(\): 3 on rank 0 but 4 on rank 1/],
      [() => ({ size: 3, id: createUniqueId() }), 'Mismatch', /`id` in grow\(\): id 1 on rank 0 but id 2 on rank 1$/],
      [() => ({ size: 3 }), 'InvalidArgument', /needs an `id`/],
      [() => ({ size: 1, id }), 'InvalidArgument', /`size`/],
      [() => ({ size: 3, id: 'x' }), 'InvalidArgument', /`id`/],
    ];
    for (const [options, code, message] of cases) {
      await each(comms, (comm) => failure(comm.grow(options(comm.rank)), code, message));
      assertFilled(await each(comms, (comm) => comm.allReduce(1)), 2);
    }
  });
});

test('grow rejects when a member goes while it waits for newcomers', async (t) => {
  const [comm, peer] = await localRanks(t, 2);
  const id = createUniqueId();
  const growing = comm.grow({ size: 3, id });
  // This member never reaches the place where the new ranks meet, so nobody there misses it.
  const controller = new AbortController();
  const giving = peer.grow({ size: 3, signal: controller.signal });
  controller.abort();
  await failure(giving, 'Aborted');
  await peer.destroy();
  await failure(growing, 'RemoteError', /Rank 1 closed .* you are in grow\(\)/, [1]);
  assert.deepEqual(await formerRanks(t, [await comm.shrink()]), [0]);
});
