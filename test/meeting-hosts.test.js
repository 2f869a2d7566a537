// How ranks on separate hosts find each other.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { outputOf, PROGRAMS, SECRET, VERBOSE } from './support/clusters.js';
import { makeHosts, noHosts, skippable } from './support/hosts.js';
import { until } from './support/kit.js';

const { script } = PROGRAMS;

/** Starts the script as a rank of `size` that has only our own variables. */
function startRank(t, host, rank, size, env) {
  return host.start(t, script.argv, { ...VERBOSE, TSCCL_RANK: rank, TSCCL_SIZE: size, ...env });
}

async function makeId(t, host, env) {
  const print = "console.log((await import('tsccl')).createUniqueId())";
  return (await outputOf([host.startNode(t, ['--input-type=module', '-e', print], env)])).stdout.trim();
}

/** Runs a job with a rank on each entry of `hosts`, and gives the address that each rank offered first. */
async function runJob(t, hosts, env) {
  const ranks = hosts.map((host, rank) => startRank(t, host, rank, hosts.length, env(host)));
  const output = await outputOf(ranks);
  return {
    ...output,
    addresses: script.check(output, hosts.length, new Set(hosts).size).map(({ address }) => address),
  };
}

async function failureOf({ ended }) {
  const { status, stderr } = await ended;
  assert.equal(status, 1, stderr);
  return /^CollectiveError: (.*)/m.exec(stderr)[1];
}

const disableIpv6 = (host) => host.run(['tee', '/proc/sys/net/ipv6/conf/all/disable_ipv6'], '1');
const at = (address) => ({ NCCL_COMM_ID: address, TSCCL_SECRET: SECRET });

/** Runs `init({ id, rank, size })` on each entry of `hosts`, and checks a sum. */
function joinById(t, hosts, id, env) {
  const body = `const { init, createUniqueId } = await import('tsccl');
    const [rank, size] = process.argv.slice(1).map(Number);
    const comm = await init({ id: process.env.ID ?? createUniqueId(), rank, size });
    console.log(await comm.allReduce(rank + 1), comm.nodeCount);`;
  return hosts.map((host, rank) =>
    host.startNode(t, ['--input-type=module', '-e', body, `${rank}`, `${hosts.length}`], {
      ...VERBOSE,
      ID: id,
      ...env,
    }),
  );
}

async function assertJoins(t, hosts, id, env) {
  const output = await outputOf(joinById(t, hosts, id, env));
  const { length } = hosts;
  assert.equal(output.stdout, `${(length * (length + 1)) / 2} ${new Set(hosts).size}\n`.repeat(length));
  return output;
}

skippable('on separate hosts', { skip: noHosts, concurrency: 2 }, () => {
  test('an id works wherever it was made, past decoy interfaces, with no settings', async (t) => {
    const { hosts } = await makeHosts(t, 3);
    const [a, b, c] = hosts;
    for (const [index, host] of hosts.entries()) {
      // Two decoys have one address on every host. The third looks real, comes first, and leads nowhere.
      for (const [name, address] of [
        ['docker0', '172.17.0.1/16'],
        ['veth0', '192.168.5.1/24'],
        ['ib0', `10.9.0.${index + 1}/24`],
      ]) {
        const link = [`link add ${name} up type veth peer name x${name}`, `link set x${name} up`];
        host.ip(...link, `address add ${address} dev ${name}`, `link show ${name}`);
      }
    }
    const id = await makeId(t, b);
    const { stderr } = await assertJoins(t, [a, a, b, c], id);
    assert.deepEqual(stderr.match(/(?<=NET\/Socket : Using \[0\])\w+/g), new Array(4).fill('eth0'));
    assert.ok(!stderr.includes(id.slice(-64)));
    await assertJoins(t, [b, a], id);
    await assertJoins(t, [c, c], id);
  });

  test('ranks wait for a late rank 0, on the host of the id or another, at a port that is free', async (t) => {
    const [a, b] = (await makeHosts(t, 2)).hosts;
    const range = { TSCCL_PORT_RANGE: '40000-40020' };
    const TSCCL_ID = await makeId(t, a, range);
    const { parseUniqueId } = await import('../dist/bootstrap/unique-id.js');
    const [taken] = parseUniqueId(TSCCL_ID, 'id').route.ports;
    const squatter = a.startNode(t, ['-e', `net.createServer(() => {}).listen(${taken}, () => console.log('up'))`]);
    await until(() => squatter.output.stdout);
    for (const late of [a, b]) {
      const early = [a, b].map((host, index) => startRank(t, host, index + 1, 3, { TSCCL_ID, ...range }));
      await until(() => early[0].output.stderr.includes('listening on port'));
      const { stdout, stderr } = await outputOf([...early, startRank(t, late, 0, 3, { TSCCL_ID, ...range })]);
      assert.equal(stdout.match(/"nodeCount":2,"sums":\[6,6,6\]/g).length, 3);
      const ports = stderr.match(/(?<=listening (on port |at [\d.]+:))\d+/g).map(Number);
      assert.ok(ports.length > 9 && ports.every((port) => port >= 40_000 && port <= 40_020), `${ports}`);
    }
  });

  test('NCCL_COMM_ID lets each rank make its own id, or with no secret carries one that is passed on', async (t) => {
    const [a, b] = (await makeHosts(t, 2)).hosts;
    await assertJoins(t, [a, b, a], undefined, at('host0:29500'));
    await assertJoins(t, [a, b], await makeId(t, b, { NCCL_COMM_ID: `${a.ipv4}:29500` }));
  });

  for (const [name, families, address, expected] of [
    ['only IPv6', () => [6], ({ ipv6 }) => `[${ipv6}]`, 'ipv6'],
    ['only link-local addresses', () => ['link'], ({ linkLocal }, zone) => `[${linkLocal}%${zone}]`, 'linkLocal'],
    ['IPv6 disabled', () => [4], ({ ipv4 }) => ipv4, 'ipv4'],
  ]) {
    test(`ranks meet with ${name}`, async (t) => {
      const { hosts } = await makeHosts(t, 2, { families });
      const [a, b] = hosts;
      // The hosts know their link by different names.
      b.ip('link set eth0 down', 'link set eth0 name wan1', 'link set wan1 up');
      if (expected !== 'ipv4') b.ip(`address add dev wan1 ${b[expected]}/64 nodad`);
      else for (const host of hosts) disableIpv6(host);
      await until(() => b.run(['ip', 'link', 'show', 'wan1']).includes('state UP'));
      const { addresses } = await runJob(t, hosts, (host) => at(`${address(a, host === a ? 'eth0' : 'wan1')}:29500`));
      assert.deepEqual(addresses, [a[expected], b[expected]]);
      await assertJoins(t, hosts, await makeId(t, b));
    });
  }

  test('localhost works when it resolves to ::1 first, but IPv6 is disabled', async (t) => {
    const [host] = (await makeHosts(t, 1)).hosts;
    disableIpv6(host);
    await assertJoins(t, [host, host], undefined, at('localhost:29500'));
  });

  test('a pair with no family in common is named', async (t) => {
    const { hosts } = await makeHosts(t, 3, { families: (index) => [[4, 6], [4], [6]][index] });
    for (const rank of joinById(t, hosts, await makeId(t, hosts[0]))) {
      assert.match(await failureOf(rank), /Rank 1 .* and rank 2 .* no address family in common/);
    }
  });

  test('NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY choose the addresses', async (t) => {
    const { hosts } = await makeHosts(t, 2);
    const [a] = hosts;
    const { addresses } = await runJob(t, hosts, () => ({ ...at('host0:29500'), NCCL_SOCKET_FAMILY: 'AF_INET6' }));
    assert.deepEqual(addresses, [a.ipv6, hosts[1].ipv6]);

    a.ip(
      'link add eth01 up type veth peer name x',
      'link set x addrgenmode none up',
      'address add 10.8.0.1/24 dev eth01',
    );
    await until(() => a.run(['ip', 'link', 'show', 'eth01']).includes('state UP'));
    const choose = `const { chooseAddresses, linkSpeed } = await import('./dist/sockets/interfaces.js');
      const { readMeetingSettings } = await import('./dist/config/settings.js');
      for (const filter of process.argv.slice(1)) {
        process.env.NCCL_SOCKET_IFNAME = filter;
        try { console.log(chooseAddresses(readMeetingSettings().network).join()); } catch (error) { console.log(error.message); }
      }
      console.log(linkSpeed('${a.ipv4}'), linkSpeed('127.0.0.1'));`;
    const filters = ['eth0', '=eth0', '^=eth0', '^eth', 'ib,eth01', 'ib'];
    const chooser = a.startNode(t, ['--input-type=module', '-e', choose, ...filters], {
      NCCL_SOCKET_FAMILY: 'AF_INET',
    });
    const lines = (await outputOf([chooser])).stdout.trim().split('\n');
    assert.deepEqual(lines.slice(0, 5), [`${a.ipv4},10.8.0.1`, a.ipv4, '10.8.0.1', '127.0.0.1', '10.8.0.1']);
    assert.match(lines[5], /^No running interface matches NCCL_SOCKET_IFNAME=ib .* has lo 127.0.0.1, .*eth0 10.77.0.1/);
    assert.equal(lines[6], '1.25 undefined');
  });

  test('a rank that cannot get through lists what it tried, and rank 0 names it', async (t) => {
    const { hosts, cut } = await makeHosts(t, 2);
    const id = await makeId(t, hosts[0]);
    cut(hosts[1]);
    const [first, second] = await Promise.all(joinById(t, hosts, id, { TSCCL_TIMEOUT: '2000' }).map(failureOf));
    assert.match(first, /waiting for rank 1 to join/);
    assert.match(
      second,
      /rank 0 .* Tried 10\.77\.0\.1:\d+ \(no answer\), \[fd77::1\].*NCCL_SOCKET_IFNAME or NCCL_COMM_ID/,
    );
  });

  test('two claims to rank 0 fail at once, with both hosts', async (t) => {
    const [a, b] = (await makeHosts(t, 2)).hosts;
    const TSCCL_ID = await makeId(t, a);
    const messages = await Promise.all([a, b].map((host) => failureOf(startRank(t, host, 0, 2, { TSCCL_ID }))));
    for (const message of messages) assert.match(message, /Both pid \d+ on host0 and pid \d+ on host1 claim rank 0/);
  });

  test('the pods of docs/kubernetes.yaml form a job, even if the name of the first resolves late', async (t) => {
    const [service, job] = readFileSync(new URL('../docs/kubernetes.yaml', import.meta.url), 'utf8')
      .replace(/ *#.*/g, '')
      .split('---');
    const field = (text, name) => new RegExp(`^ *${name}: "?(.*?)"?$`, 'm').exec(text)[1];
    // What Kubernetes needs in order to start all the pods, and to give each its index and its name.
    assert.deepEqual(
      [field(job, 'completionMode'), field(job, 'parallelism'), field(job, 'subdomain')],
      ['Indexed', field(job, 'completions'), field(service, 'name')],
    );
    assert.deepEqual([field(service, 'clusterIP'), field(service, 'job-name')], ['None', field(job, 'name')]);
    const entries = [
      ...job.split('env:')[1].matchAll(/- name: (\w+)\s+(?:value: "?([^"\n]*)|valueFrom:\s+secretKeyRef)/g),
    ];
    const env = Object.fromEntries(entries.map(([, name, value = `${SECRET}\n`]) => [name, value]));
    const size = Number(field(job, 'completions'));
    const names = Array.from(
      { length: size },
      (_, index) => `${field(job, 'name')}-${index}.${field(job, 'subdomain')}`,
    );
    const { hosts } = await makeHosts(t, size, { names });
    const startPods = (argv) =>
      hosts.map((host, index) => host.start(t, argv, { ...VERBOSE, ...env, JOB_COMPLETION_INDEX: index }));

    hosts[1].run(['tee', '/etc/hosts'], '');
    const pods = startPods(script.argv);
    await until(() => pods[2].output.stderr.includes('reached rank 0') && pods[1].output.stderr.includes('Kubernetes'));
    hosts[1].run(['tee', '/etc/hosts'], `${hosts[0].ipv4} ${names[0]}\n`);
    script.check(await outputOf(pods), size, size);
    for (const { argv, check } of [PROGRAMS.harness, PROGRAMS.perf]) check(await outputOf(startPods(argv)), size, size);
  });
});
