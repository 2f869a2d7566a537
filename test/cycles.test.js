// Ranks that wait on each other are told so, and ranks that only seem to are left alone.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createUniqueId } from 'tsccl';
import { NET } from './support/network.js';
import { onRanks, runScript, startScript } from './support/ranks.js';

const SETUPS = { threads: { mode: 'thread' }, processes: {}, sockets: { env: NET } };

describe('ranks that wait on each other', { concurrency: 4 }, () => {
  for (const [name, setup] of Object.entries(SETUPS)) {
    test(`because both send first are told, over ${name}`, async () => {
      await onRanks({ ranks: 2, ...setup }, async (comm) => {
        const peer = 1 - comm.rank;
        for (const length of [2, 4 * LARGE]) {
          await Promise.all([comm.send(floats(length), peer), comm.recv(floats(length), peer)]);
        }
        await comm.send(floats(2), peer);
        await comm.recv(floats(2), peer);
        // More than the 32 MiB to which a socket's buffer can grow.
        const cycle =
          /rank 0 waits on rank 1, in a send of 12582912 × float32.*\n {2}rank 1 waits on rank 0, in a send/;
        const send = () => comm[comm.rank === 0 ? 'send' : 'sendSync'](floats(12 * LARGE), peer);
        await failure(send, 'Mismatch', cycle, [0, 1]);
        assert.equal(comm.error.code, 'Mismatch');
      });
    });

    test(`in collectives of different communicators are told, over ${name}`, async () => {
      await onRanks({ ranks: 3, ...setup }, async (comm) => {
        const other = await comm.split({ color: 0, config: { name: 'other' } });
        const cycle =
          /rank 1 waits on rank 2, in operation number 2, barrier\(\)\n {2}rank 2 waits on ranks 0-1, .* of "other"/;
        await failure(comm.rank === 2 ? other.allReduce(1) : comm.barrier(), 'Mismatch', cycle);
        for (const each of [comm, other]) each.abort();
      });
    });
  }

  test('in receives lose only those, and a rank outside the cycle loses nothing', async () => {
    await onRanks({ ranks: 4, env: { TSCCL_TIMEOUT: undefined } }, async (comm) => {
      if (comm.rank < 3)
        await failure(comm.recvValue((comm.rank + 1) % 3), 'Mismatch', /rank 2 waits on rank 0/, [0, 1, 2]);
      assert.equal(await comm.allReduce(1, { signal: new AbortController().signal }), 4);
    });
  });

  test('are told although Node listens for the signal to write a report', async () => {
    await onRanks({ ranks: 2, env: { NODE_OPTIONS: '--report-on-signal' } }, async (comm) => {
      assert.equal(process.listenerCount('SIGUSR2'), 1);
      const other = await comm.split({ color: 0 });
      await failure([comm, other][comm.rank].barrier(), 'Mismatch', /rank 0 waits on rank 1/);
      for (const each of [comm, other]) each.abort();
    });
  });

  test('in one thread are told', async () => {
    const { status, stderr } = await runScript(async () => {
      const [a, b] = await initAll(2);
      await Promise.all([a.barrier(), b.recvValue(0)]);
    });
    assert.equal(status, 1);
    assert.match(stderr, /rank 0 waits on rank 1, in operation number 1, barrier/);
  });
});

describe('ranks that seem to wait on each other go on', { concurrency: true }, () => {
  const LONG = 2500;
  const rescues = {
    'a timer will send': (comm) => {
      setTimeout(() => comm.sendValue('late', 0), 2500);
      return comm.recvValue(0);
    },
    'a receive has its own timeout': async (comm) => {
      await failure(comm.recvValue(0, { timeout: 2500 }), 'Timeout');
      await comm.sendValue('late', 0);
      return comm.recvValue(0);
    },
    'a receive behind another has one': async (comm) => {
      const reply = comm.recvValue(0);
      await failure(comm.recvValue(0, { timeout: 2500 }), 'Timeout');
      await comm.sendValue('late', 0);
      return reply;
    },
    'a signal handler will send': async (comm) => {
      process.on('SIGUSR2', () => comm.sendValue('late', 0));
      const { spawn } = await import('node:child_process');
      spawn('sh', ['-c', `sleep 2.5; kill -USR2 ${process.pid}`], { stdio: 'ignore' }).unref();
      return comm.recvValue(0);
    },
    "Node's thread pool is at work": async (comm) => {
      const { pbkdf2 } = await import('node:crypto');
      const [start, reply] = [Date.now(), comm.recvValue(0)];
      while (Date.now() - start < 2500) await new Promise((resolve) => pbkdf2('a', 'b', 1e6, 8, 'sha1', resolve));
      await comm.sendValue('late', 0);
      return reply;
    },
  };
  for (const [name, rescue] of Object.entries(rescues)) {
    test(`when ${name}`, async () => {
      const env = { TSCCL_TIMEOUT: undefined };
      const body = `async (comm) => comm.rank === 1 ? (${rescue})(comm) : comm.sendValue(comm.recvValueSync(1), 1)`;
      assert.deepEqual(await onRanks({ ranks: 2, env }, body), [undefined, 'late']);
    });
  }

  test("when the communicator's timeout is short, and ends their receives", async () => {
    await onRanks({ ranks: 2, env: { TSCCL_TIMEOUT: undefined } }, async (comm) => {
      const polling = await comm.split({ color: 0, config: { timeout: 2500 } });
      await failure(polling.recvValue(1 - comm.rank), 'Timeout');
      await comm.barrier();
    });
  });

  for (const call of ['recvValue(1)', 'barrierSync()']) {
    test(`until they hear that the other has died, after a long ${call}`, async (t) => {
      const job = { id: createUniqueId(), size: 2 };
      startScript(
        t,
        'process',
        (job) =>
          init(job)
            .then(() => delay(1600))
            .then(() => process.kill(process.pid, 'SIGKILL')),
        [{ ...job, rank: 1 }],
      );
      const body = `async (job) => {
        const comm = await init(job);
        await failure(() => comm.${call}, 'RemoteError', /Rank 1 died/, [1]);
      }`;
      assert.deepEqual(await runScript(body, { args: [{ ...job, rank: 0 }] }), { status: 0, stdout: '', stderr: '' });
    });
  }

  test('when one was stopped before its message came', async () => {
    await onRanks({ ranks: 2, args: [LONG], env: { TSCCL_TIMEOUT: undefined } }, async (comm, ms) => {
      if (comm.rank === 1) return comm.sendValueSync(comm.recvValueSync(0), 0);
      await delay(1600);
      const { pid } = comm.peers[1];
      const { spawn } = await import('node:child_process');
      process.kill(pid, 'SIGSTOP');
      spawn('sh', ['-c', `sleep ${ms / 1000}; kill -CONT ${pid}`]);
      comm.sendValueSync('echo', 1);
      assert.equal(comm.recvValueSync(1), 'echo');
    });
  });

  test('with a warning, if that takes long', async () => {
    const { status, stderr } = await runScript(async () => {
      const comms = await initAll(2);
      setTimeout(() => comms.map((comm) => comm.sendValue(0, 1 - comm.rank)), 6000);
      await Promise.all(comms.map((comm) => comm.recvValue(1 - comm.rank)));
    });
    assert.equal(status, 0);
    assert.equal(stderr.match(/waiting on each other for 5 s:\n {2}rank 0 waits on rank 1/g).length, 1);
  });
});
