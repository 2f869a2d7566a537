// The real launchers, which .ci/install-launchers installs. Each runs on hosts of the test's own, where it can reach
// nothing else, but for the Slurm of one node on loopback.
import assert from 'node:assert/strict';
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import { describe, test } from 'node:test';
import { outputOf, PROGRAMS, SECRET, VERBOSE } from './support/clusters.js';
import { makeHosts, noHosts, skippable } from './support/hosts.js';
import { until } from './support/kit.js';
import { fixture, start } from './support/processes.js';

const { TSCCL_TEST_PEERS: PEERS, SLURM_CONF } = process.env;
const MPIRUN = `${PEERS}/openmpi/bin/mpirun`;
const MPIEXEC = `${PEERS}/mpich/bin/mpiexec`;
const TORCHRUN = `${PEERS}/gloo/bin/torchrun`;
const ADVICE = 'run .ci/install-launchers, and source the file that it writes';
const needs = (program) => ({
  concurrency: 1,
  skip: noHosts || (!existsSync(program) && `needs ${program.split('/').at(-1)}: ${ADVICE}`),
});
const needsSlurm = { concurrency: 1, skip: noHosts || (!(PEERS && SLURM_CONF) && `needs Slurm: ${ADVICE}`) };

const ENTER = fixture('enter-host.sh');
const pidsOf = (hosts) => Object.fromEntries(hosts.map(({ name, pid }) => [`PID_OF_${name}`, pid]));

/** Runs each program on three ranks. `launch` starts the launcher's processes for a command. */
async function checkPrograms(launcher, nodes, launch) {
  for (const { argv, check } of Object.values(PROGRAMS)) {
    const output = await outputOf(launch(argv));
    check(output, 3, nodes);
    if (argv === PROGRAMS.script.argv) assert.ok(output.stderr.includes(`: rank 2 of 3, started by ${launcher}\n`));
  }
}

async function assertRefused({ ended }, message) {
  const { status, stdout, stderr } = await ended;
  assert.notEqual(status, 0);
  assert.match(stderr, message);
  assert.doesNotMatch(stdout, /^RANK /m);
}

describe('under the real launchers', { concurrency: 2 }, () => {
  skippable("Open MPI's mpirun", needs(MPIRUN), () => {
    const mpirun = [MPIRUN, '--allow-run-as-root', '--oversubscribe', '-n', '3'];

    for (const names of ['host0:3', 'host0:2,host1:1']) {
      test(`on ${names}`, async (t) => {
        const { hosts } = await makeHosts(t, names.split(',').length);
        const where = ['--host', names, '--map-by', 'node', '--prtemca', 'plm_ssh_agent', ENTER];
        const forward = Object.keys(VERBOSE).flatMap((name) => ['-x', name]);
        await checkPrograms('mpirun (PMIx)', hosts.length, (argv) => [
          hosts[0].start(t, [...mpirun, ...where, ...forward, ...argv], { ...VERBOSE, ...pidsOf(hosts) }),
        ]);
      });
    }

    test('ends a job whose other rank never calls init, at the timeout', async (t) => {
      const [host] = (await makeHosts(t, 1)).hosts;
      const job = [...mpirun.with(-1, '1'), ...PROGRAMS.script.argv, ':', '-n', '1', 'sleep', '60'];
      await assertRefused(host.start(t, job, { TSCCL_TIMEOUT: '300' }), /Gave up after 300 ms/);
    });
  });

  skippable("MPICH's mpiexec", needs(MPIEXEC), () => {
    for (const names of ['host0:3', 'host1:1,host0:2']) {
      test(`on ${names}`, async (t) => {
        const { hosts } = await makeHosts(t, names.split(',').length);
        const mpiexec = [MPIEXEC, '-n', '3', '-hosts', names, '-launcher', 'ssh', '-launcher-exec', ENTER];
        await checkPrograms('mpiexec (PMI)', hosts.length, (argv) => [
          hosts[0].start(t, [...mpiexec, ...argv], { ...VERBOSE, ...pidsOf(hosts) }),
        ]);
      });
    }

    test('is refused in port mode, and through a wrapper that closes its socket', async (t) => {
      const [host] = (await makeHosts(t, 1)).hosts;
      const { argv } = PROGRAMS.script;
      await assertRefused(host.start(t, [MPIEXEC, '-pmi-port', '-n', '2', ...argv]), /leave out mpiexec's `-pmi-port`/);
      const wrapper = `const [command, ...args] = process.argv.slice(1);
      const close = ['-c', 'eval "exec $PMI_FD>&-"; exec "$@"', 'bash', command, ...args];
      process.exit(child_process.spawnSync('bash', close, { stdio: 'inherit' }).status);`;
      await assertRefused(
        host.start(t, [MPIEXEC, '-n', '2', process.execPath, '-e', wrapper, ...argv]),
        /start node itself/,
      );
    });
  });

  skippable("Slurm's srun", needsSlurm, () => {
    const NAMES = { none: 'srun', pmi2: 'srun (PMI)', pmix: 'srun (PMIx)' };

    for (const [mpi, name] of Object.entries(NAMES)) {
      test(`--mpi=${mpi} on one node`, (t) =>
        checkPrograms(name, 1, (argv) => [start(t, ['srun', '-n', '3', `--mpi=${mpi}`, ...argv], VERBOSE)]));
    }

    test('with one task leaves it free to start ranks of its own', async (t) => {
      const { argv, check } = PROGRAMS.perf;
      check(await outputOf([start(t, ['srun', '-n', '1', '--mpi=pmi2', ...argv])]), 2, 1);
    });

    /** A cluster of these hosts, set up as the one on loopback is. Gives the variable that leads to it. */
    async function startCluster(t, hosts) {
      const directory = mkdtempSync(`${tmpdir()}/tsccl-slurm-`);
      t.after(() => rmSync(directory, { recursive: true, maxRetries: 5 }));
      const env = { SLURM_CONF: `${directory}/slurm.conf` };
      const own = [
        `SlurmctldHost=host0(${hosts[0].ipv4})`,
        `StateSaveLocation=${directory}`,
        `SlurmdSpoolDir=${directory}/%n`,
        `TmpFS=${directory}/%n`,
        `SlurmctldPidFile=${directory}/pid`,
        `SlurmdPidFile=${directory}/%n/pid`,
        ...hosts.map(({ name, ipv4 }) => `NodeName=${name} NodeAddr=${ipv4} CPUs=16`),
      ];
      const replaced = /^(SlurmctldHost|Communication|StateSave|\w+SpoolDir|\w+File|NodeName).*/gm;
      writeFileSync(env.SLURM_CONF, [...own, readFileSync(SLURM_CONF, 'utf8').replace(replaced, '')].join('\n'));
      copyFileSync(`${dirname(SLURM_CONF)}/cgroup.conf`, `${directory}/cgroup.conf`);
      const controller = hosts[0].start(t, ['slurmctld', '-D'], env);
      await until(() => controller.output.stderr.includes('Running as primary'));
      for (const host of hosts) {
        mkdirSync(`${directory}/${host.name}`);
        host.start(t, ['slurmd', '-D'], env);
      }
      const states = () => hosts[0].run(['env', `SLURM_CONF=${env.SLURM_CONF}`, 'sinfo', '-h', '-o', '%t']);
      await until(() => states() === 'idle\n');
      return env;
    }

    test('on two nodes, where only --mpi=none needs TSCCL_SECRET', async (t) => {
      const { hosts } = await makeHosts(t, 2);
      const cluster = await startCluster(t, hosts);
      const srun = (mpi, argv, env) =>
        hosts[1].start(t, ['srun', '-N', '2', '-n', '3', `--mpi=${mpi}`, ...argv], { ...VERBOSE, ...cluster, ...env });
      const { argv, check } = PROGRAMS.script;
      for (const mpi of ['pmi2', 'pmix']) check(await outputOf([srun(mpi, argv)]), 3, 2);
      await assertRefused(srun('none', argv), /Set TSCCL_SECRET/);
      await checkPrograms('srun', 2, (argv) => [srun('none', argv, { TSCCL_SECRET: SECRET })]);
    });
  });

  skippable('torchrun', needs(TORCHRUN), () => {
    // It is slow to start, so each worker runs all the programs in turn. Each finds what the last left in the store.
    const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;
    const all = Object.values(PROGRAMS).map(({ argv }) => argv.map(quote).join(' '));
    const worker = ['--no-python', 'sh', '-c', all.join(' && ')];

    test('on one node, with no secret', async (t) => {
      const [host] = (await makeHosts(t, 1)).hosts;
      const output = await outputOf([
        host.start(t, [TORCHRUN, '--standalone', '--nproc-per-node=3', ...worker], VERBOSE),
      ]);
      for (const { check } of Object.values(PROGRAMS)) check(output, 3, 1);
      assert.match(output.stderr, /rank 2 of 3, started by torchrun/);
    });

    test('on two nodes, through its store', async (t) => {
      const { hosts } = await makeHosts(t, 2);
      const agents = hosts.map((host, node) => {
        const options = ['--nnodes=2', `--node-rank=${node}`, `--nproc-per-node=${node + 1}`, '--master-addr=host0'];
        return host.start(t, [TORCHRUN, ...options, ...worker], { ...VERBOSE, TSCCL_SECRET: SECRET });
      });
      const output = await outputOf(agents);
      for (const { check } of Object.values(PROGRAMS)) check(output, 3, 2);
    });
  });
});
