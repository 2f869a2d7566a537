// TSCCL_TRACE. Ranks with different NCCL_HOSTIDs treat the file as out of each other's reach.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { describe, test } from 'node:test';
import { createUniqueId, init } from 'tsccl';
import { changeEnv } from '../dist/test/environment.js';
import { banner } from '../dist/trace/thread/events.js';
import { TraceFile } from '../dist/trace/thread/file.js';
import { makeHosts, noHosts } from './support/hosts.js';
import { failure, PATIENCE } from './support/kit.js';
import { fixture, start, until } from './support/processes.js';
import { runScript } from './support/ranks.js';
import { readTrace, tracePath } from './support/traces.js';

/** Runs `body(comm, shows, ...args)` on a rank for each host. `shows(text)` waits until the trace has that text. */
function startRanks(t, path, hosts, body, { args = [], prefixes = [] } = {}) {
  const script = `async (job, ...args) => {
    const { readFileSync } = await import('node:fs');
    const shows = (text) => until(() => readFileSync(process.env.TSCCL_TRACE, 'utf8').includes(text));
    await (${body})(await init(job), shows, ...args);
  }`;
  const job = { id: createUniqueId(), size: hosts.length, timeout: PATIENCE, name: 'wörld' };
  return [...hosts].map((host, rank) => {
    const command = [process.execPath, fixture('ranks/script.js'), script, JSON.stringify([{ ...job, rank }, ...args])];
    return start(t, [...(prefixes[rank] ?? []), ...command], { TSCCL_TRACE: path, NCCL_HOSTID: host });
  });
}

async function succeed(ranks) {
  const endings = await Promise.all(ranks.map(({ ended }) => ended));
  for (const { status } of endings) assert.equal(status, 0, endings.map(({ stderr }) => stderr).join('\n'));
}

const namesOf = (events, rank) => events.filter((event) => event.rank === rank).map(({ name }) => name);

const ANOTHER_CLOCK = ['unshare', '--time', '--monotonic', '86400'];
const hasOtherClocks = spawnSync(ANOTHER_CLOCK[0], [...ANOTHER_CLOCK.slice(1), 'true']).status === 0;

describe('a trace', { concurrency: 2 }, () => {
  test('has every call of two machines on one clock, and who was late, though rank 0 ends first', async (t) => {
    const path = tracePath(t);
    writeFileSync(path, 'left from an earlier run');
    const body = async (comm, shows, id) => {
      const late = async (text) => {
        await shows(text);
        busy(20);
      };
      // Slices of calls under way are written before they end.
      if (comm.rank === 2) await late('"name":"allReduce"');
      comm.allReduceSync(floats(1000));
      if (comm.rank === 0) return;
      if (comm.rank === 1) {
        await late('"name":"recvValue"');
        await comm.sendValue('x'.repeat(100), 2);
      } else await comm.recvValueAny();
      // Neither of these can write the file.
      const pair = await init({ id, rank: comm.rank - 1, size: 2, name: 'pair' });
      await pair.barrier();
    };
    if (!hasOtherClocks) t.diagnostic('no time namespace here, so the clocks are the same');
    const prefixes = hasOtherClocks ? [[], [], ANOTHER_CLOCK] : [];
    await succeed(startRanks(t, path, 'abc', body, { args: [createUniqueId()], prefixes }));

    const { calls, waits, arrows } = readTrace(path);
    assert.deepEqual(readdirSync(dirname(path)), ['trace.json']);
    assert.deepEqual(calls.map(({ track, name }) => `${track}: ${name}`).sort(), [
      'collectives, as rank 0 of pair: barrier',
      'collectives, as rank 0 of wörld: allReduce',
      'collectives, as rank 1 of pair: barrier',
      'collectives, as rank 1 of wörld: allReduce',
      'collectives, as rank 2 of wörld: allReduce',
      'receives from any rank, as rank 2 of wörld: recvValue',
      'sends to rank 2, as rank 1 of wörld: sendValue',
    ]);
    const { algorithm, ...args } = calls[0].args;
    assert.deepEqual(args, { call: 'allReduce(1000 × float32, sum)', bytes: 4000, number: 1 });
    assert.match(algorithm, /^(OneShot|TwoShot|Ring|Tree|Doubling)$/);
    const [received, sent] = ['recvValue', 'sendValue'].map((name) => calls.find((call) => call.name === name).args);
    assert.ok(sent.bytes > 100);
    assert.deepEqual([received.bytes, received.peer, sent.peer], [sent.bytes, 1, 2]);

    const waitsIn = (track) => waits.filter((wait) => track.test(wait.track)).map(({ name }) => name);
    assert.deepEqual([...new Set(waitsIn(/^collectives.*wörld/))], ['waiting for rank 2']);
    assert.deepEqual(waitsIn(/^receives/), ['waiting for rank 1']);
    assert.ok(arrows.some(({ ph, rank }) => ph === 's' && rank === 2));
    assert.ok(calls.at(-1).end - calls[0].ts < 3 * PATIENCE * 1000);
  });

  test('is one file on hosts that share no folder', { skip: noHosts }, async (t) => {
    const { hosts } = await makeHosts(t, 2);
    const path = '/dev/shm/trace.json';
    const job = { NCCL_COMM_ID: `${hosts[0].ipv4}:29500`, TSCCL_SECRET: 'known to both hosts', TSCCL_SIZE: '2' };
    const script = [fixture('ranks/script.js'), 'async () => (await init()).barrier()', '[]'];
    await succeed(
      hosts.map((host, rank) => host.startNode(t, script, { ...job, TSCCL_RANK: rank, TSCCL_TRACE: path })),
    );
    assert.equal(hosts[0].run(['cat', path]).match(/"name":"barrier"/g).length, 2);
    assert.equal(hosts[1].run(['ls', dirname(path)]), '');
  });

  test('goes on through the death of rank 0, shrink and grow', async (t) => {
    const path = tracePath(t);
    const id = createUniqueId();
    const body = async (comm, shows, id) => {
      await comm.barrier();
      if (comm.rank === 0) {
        comm.recv(floats(2), 1);
        await shows('still waiting for rank 1');
        process.kill(process.pid, 'SIGKILL');
      }
      await failure(comm.allReduce(1, { signal: new AbortController().signal }), 'RemoteError');
      const rest = await comm.shrink();
      await rest.broadcast(floats(4), { root: 0 });
      const [grown, newcomer] = await Promise.all([
        rest.grow({ size: 3, id }),
        rest.rank === 1 ? init({ id, rank: 2, size: 3 }) : undefined,
      ]);
      await Promise.all([grown.scan(1), newcomer?.scan(1)]);
    };
    await succeed(startRanks(t, path, 'aab', body, { args: [id] }).slice(1));

    const { calls, markers } = readTrace(path);
    assert.deepEqual(readdirSync(dirname(path)), ['trace.json']);
    assert.equal(calls.find(({ name }) => name === 'recv').end, Infinity);
    const outcomes = (name) => calls.filter((call) => call.name === name).map(({ args }) => args.outcome ?? 'done');
    assert.deepEqual(outcomes('barrier'), ['done', 'done', 'done']);
    assert.deepEqual(outcomes('allReduce'), ['failed', 'failed']);
    assert.deepEqual(outcomes('broadcast'), ['done', 'done']);
    assert.deepEqual(outcomes('scan'), ['done', 'done', 'done']);
    assert.match(markers.find(({ name }) => name === 'error: RemoteError').args.detail, /^Rank 0 died/);
  });

  test('goes to a file beside it, and says so, once no rank can write it', async (t) => {
    const path = tracePath(t);
    const [first, second] = startRanks(t, path, 'ab', async (comm) => {
      await comm.barrier();
      await failure(comm.recvValue(1 - comm.rank, { timeout: PATIENCE }), 'RemoteError');
    });
    await until(() => existsSync(path) && readFileSync(path, 'utf8').match(/"recvValue"(?=.*]\n$)/gs)?.length === 2);
    first.child.kill('SIGKILL');
    await succeed([second]);
    assert.match(second.output.stderr, /the rest of this machine's calls go to .*trace\.json\./);
    assert.deepEqual(namesOf(readTrace(path).calls, 1), ['barrier', 'recvValue']);
    const call = readTrace(`${path}.${hostname()}`).calls.at(-1);
    assert.deepEqual([call.rank, call.name, call.args.outcome], [1, 'recvValue', 'failed']);
  });

  test('accounts for every call of a loop that outruns it, of a later init, and for one left pending', async (t) => {
    const path = tracePath(t);
    const rounds = 120_000;
    const body = async (rounds) => {
      const alone = await init();
      const data = floats(2);
      for (let round = 0; round < rounds; round++) alone.allReduceSync(data);
      await alone.destroy();
      const [comm] = await initAll(2);
      comm.barrier();
      process.exit();
    };
    const { status, stderr } = await runScript(body, { args: [rounds], env: { TSCCL_TRACE: path } });
    assert.equal(status, 0, stderr);
    const { calls, markers } = readTrace(path);
    const dropped = markers.reduce((sum, { name }) => sum + Number(/^(\d+) calls left out/.exec(name)?.[1] ?? 0), 0);
    assert.equal(calls.length - 1 + dropped, rounds);
    assert.equal(Number(/(\d+) calls of rank 0/.exec(stderr)?.[1] ?? 0), dropped);
    assert.deepEqual([calls.at(-1).name, calls.at(-1).args.outcome], ['barrier', 'unfinished']);
  });

  test('that cannot be written, or that only some ranks want, fails init on every rank', async (t) => {
    const join = (...paths) => {
      const job = { id: createUniqueId(), size: paths.length };
      return paths.map((TSCCL_TRACE, rank) => {
        const restore = changeEnv({ TSCCL_TRACE });
        const joining = init({ ...job, rank });
        restore();
        return joining;
      });
    };
    const allFail = (ranks, ...how) => Promise.all(ranks.map((joining) => failure(joining, ...how)));
    const path = tracePath(t);
    const [first, second] = join(`${path}/x`, `${path}/x`);
    const why = /TSCCL_TRACE names .*json\/x, which .* \(ENOENT/;
    await Promise.all([failure(first, 'SystemError', why), failure(second, 'RemoteError', why)]);
    await allFail(join(dirname(path)), 'SystemError', /not a regular file/);
    await allFail(join(path, ''), 'Mismatch', /TSCCL_TRACE is set on rank 0 but unset on rank 1/);
  });

  test('has whole events when cut at any page, can be taken up there, and stops at its limit', (t) => {
    const path = tracePath(t);
    const file = new TraceFile(path);
    file.limit = 2 ** 16;
    for (let batch = 0; batch < 100; batch++) file.deliver({ text: banner(batch, 'é'.repeat(batch)).repeat(7) });
    const text = readFileSync(path, 'latin1');
    assert.ok(text.length < 1.2 * file.limit);
    for (let end = 4096; end < text.length - 3; end += 4096) JSON.parse(`${text.slice(0, end)}]`);
    assert.match(readTrace(path).markers.at(-1).name, /has reached its limit/);

    truncateSync(path, 8192);
    const next = new TraceFile(path);
    next.deliver({ text: banner(0, 'taken up') });
    for (const each of [file, next]) each.close();
    const { markers } = readTrace(path);
    assert.deepEqual([markers[7].name, markers.at(-1).name], ['é', 'taken up']);
  });
});
