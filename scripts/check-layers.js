// Fails if a source file imports from a layer above its own, or reaches native code from outside os/.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const LAYERS = [
  'cli',
  'test',
  'index',
  'launch',
  'gpu',
  'communicator',
  'bootstrap',
  'trace',
  'health',
  'network',
  'algorithms',
  'engine',
  'plan',
  'transports',
  'kernels',
  'memory',
  'sockets',
  'config',
  'log',
  'os',
  'errors',
];

/** The one import that points up: a communicator loads the GPU back end when it is given a device. */
const ON_DEMAND = 'communicator/devices.ts ../gpu/attach.js';

const root = process.argv[2] ?? 'src';
const depthOf = (path) => LAYERS.indexOf(path.split(/[/.]/)[0]);
const faults = [];

for (const file of readdirSync(root, { recursive: true }).filter((name) => name.endsWith('.ts'))) {
  if (depthOf(file) < 0) faults.push(`${file} is in no layer`);
  for (const [, target] of readFileSync(join(root, file), 'utf8').matchAll(/(?:from|import)[\s(]+'([^']+)'/g)) {
    if (target === 'koffi' && !file.startsWith('os/')) faults.push(`${file} imports koffi outside os/`);
    if (`${file} ${target}` === ON_DEMAND) continue;
    if (target.startsWith('.') && depthOf(join(dirname(file), target)) < depthOf(file)) {
      faults.push(`${file} imports ${target}, which is above it`);
    }
  }
}

for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
