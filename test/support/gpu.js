// What the tests that need a GPU share.
import { test as nodeTest } from 'node:test';
import { fileURLToPath } from 'node:url';
import { initAll, launch } from 'tsccl';
import { Device } from 'tsccl/gpu';
import { PATIENCE } from './kit.js';
import { owned } from './ranks.js';
import { open } from './setups.js';

export const skip = Device.count() === 0 && 'needs a GPU';

export function test(name, body) {
  nodeTest(name, { skip }, body);
}

/** Ranks in this thread that share device 0, or with `setup.spread` all the devices that there are. */
export async function deviceRanks(t, size, setup = {}) {
  return owned(t, await open(setup, (config) => initAll(size, { device: setup.spread ? 'local' : 0, ...config })));
}

/** Launches ranks that each call an export of a file in fixtures/gpu, with a communicator on device 0. */
export function onDeviceRanks({ config, env, args = [], ...options }, file, name) {
  const fixture = (base) => fileURLToPath(new URL(`../fixtures/gpu/${base}.js`, import.meta.url));
  const variables = { TSCCL_TIMEOUT: String(PATIENCE), ...env };
  return launch(fixture('launched'), { ...options, env: variables, args: [fixture(file), name, config, ...args] });
}

export async function filled(length, value, dtype = 'float32') {
  const array = new Device(0).alloc(dtype, length);
  await array.fill(value);
  return array;
}
