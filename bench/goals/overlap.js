// How much of a long all-reduce over a slow link is hidden behind as long a stretch of the caller's own work.
import { execFileSync, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { verdict } from '../targets.js';

const path = (name) => fileURLToPath(new URL(name, import.meta.url));

/** In a network namespace of its own, so that the limit is on nobody else's loopback. */
const LIMIT = 'ip link set lo up && tc qdisc add dev lo root tbf rate 2gbit burst 1mb latency 20ms';
const limited = (...argv) => ['--net', '--map-root-user', 'sh', '-c', `${LIMIT} && exec "$@"`, 'sh', ...argv];

export function overlap() {
  if (spawnSync('unshare', limited('true')).status !== 0)
    return ['overlap: skipped, since it needs unshare, ip and tc'];
  const argv = [process.execPath, path('../../dist/cli/main.js'), 'run', '-n', '2', path('overlap-rank.js')];
  const env = { ...process.env, NCCL_P2P_DISABLE: '1', NCCL_SHM_DISABLE: '1' };
  const { alone, work, both } = JSON.parse(/\{.*\}/.exec(execFileSync('unshare', limited(...argv), { env }))[0]);
  const hidden = (100 * (alone + work - both)) / Math.min(alone, work);
  const times = `${alone.toFixed(0)} ms alone, ${work.toFixed(0)} ms of work, ${both.toFixed(0)} ms together`;
  return [`overlap, 64 MiB at 2 Gb/s: ${times}; ${hidden.toFixed(0)}% hidden${verdict(80, hidden >= 80)}`];
}
