// What this machine gives a rank: cores, limits, interfaces, settings and GPUs.
import { readFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { readConfFiles } from '../../config/conf-files.js';
import { readMeetingSettings, resolveSettings } from '../../config/settings.js';
import { ignoredVariables } from '../../config/values.js';
import { Device } from '../../gpu/index.js';
import { initAll } from '../../index.js';
import { usableCores } from '../../os/cores.js';
import { findQuota } from '../../os/quota.js';
import { chooseAddresses, interfaceOf, isLoopback, linkSpeed } from '../../sockets/interfaces.js';
import { error, type Finding, ok, warning } from './finding.js';

const GiB = 2 ** 30;
/** A rank holds three for each rank on its node, and a socket for each peer and channel elsewhere. */
const WANTED_DESCRIPTORS = 4096;

export function cores(): Finding[] {
  const count = usableCores().length;
  const quota = findQuota();
  const text = `${count} usable, of ${cpus()[0]?.model.trim()}; ${(totalmem() / GiB).toFixed(0)} GiB of memory`;
  if (!quota || quota.cores >= count) return [ok('Cores', text)];
  const advice = `Start at most ${Math.max(Math.floor(quota.cores), 1)} ranks that compute here, or raise the container's CPU limit`;
  return [warning('Cores', `${text}; but a CPU quota of ${quota.cores} cores`, advice)];
}

export function limits(): Finding[] {
  const table = readFileSync('/proc/self/limits', 'utf8');
  const limit = (name: string) => Number(new RegExp(`^Max ${name} +(\\d+)`, 'm').exec(table)?.[1] ?? Infinity);
  const [files, space] = [limit('open files'), limit('address space')];
  const mappings = Number(readFileSync('/proc/sys/vm/max_map_count', 'utf8'));
  const findings: Finding[] = [];
  if (files < WANTED_DESCRIPTORS) {
    const text = `A process may open ${files} files, enough for about ${Math.floor((files - 32) / 4)} ranks on a node`;
    findings.push(warning('Limits', text, `For more, raise the hard \`ulimit -n\` to ${WANTED_DESCRIPTORS}`));
  }
  if (space < Infinity) {
    const text = `A process may map ${(space / GiB).toFixed(0)} GiB, and each rank in it reserves about 12 without using them`;
    findings.push(warning('Limits', text, 'Set `ulimit -v unlimited`, and limit memory with a control group instead'));
  }
  return findings.length > 0
    ? findings
    : [ok('Limits', `${files} open files, ${mappings} mappings, any address space`)];
}

export function settings(): Finding[] {
  const { definitions, warnings } = readConfFiles(process.env.NCCL_CONF_FILE);
  resolveSettings({});
  const findings = [
    ...warnings.map((text) => warning('Settings', text, 'Correct the file')),
    ...ignoredVariables(definitions).map((text) =>
      warning('Settings', text, 'Check its spelling, unless another library needs it'),
    ),
  ];
  return findings.length > 0 ? findings : [ok('Settings', 'Every variable and conf file is understood')];
}

export function interfaces(): Finding[] {
  const addresses = chooseAddresses(readMeetingSettings().network);
  const described = addresses.map((address) => {
    const speed = linkSpeed(address);
    return `${interfaceOf(address)} ${address}${speed ? ` (${speed * 8} Gb/s)` : ''}`;
  });
  if (!addresses.every(isLoopback)) return [ok('Network', `Offers ${described.join(', ')}`)];
  const advice = 'For a job on several machines, bring up an interface, and check NCCL_SOCKET_IFNAME';
  return [warning('Network', 'Only loopback is usable', advice)];
}

/** Two ranks on each device, which needs the compiler too. */
async function tryDevice(index: number): Promise<Finding> {
  const device = new Device(index);
  const comms = await initAll([index, index], { timeout: 60_000 });
  const arrays = comms.map(() => device.alloc('float32', 1024));
  try {
    await Promise.all(arrays.map((array) => array.fill(1)));
    await Promise.all(comms.map((comm) => comm.allReduce(arrays[comm.rank])));
    if ((await arrays[0].read()).every((value) => value === 2))
      return ok('GPU', `${index}: ${device.name} all-reduces`);
    return error('GPU', `${index}: ${device.name} gave a wrong sum`, 'Do not use it, and report this');
  } finally {
    await Promise.all(comms.map((comm) => comm.destroy()));
    for (const array of arrays) array[Symbol.dispose]();
  }
}

export async function gpus(): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (let index = 0; index < Device.count(); index++) findings.push(await tryDevice(index));
  return findings.length > 0 ? findings : [ok('GPU', 'None found; tsccl/gpu needs an NVIDIA or AMD driver')];
}
