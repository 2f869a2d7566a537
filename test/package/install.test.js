// The package, as a user gets it. This needs the npm registry.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { createUniqueId } from 'tsccl';
import { Project, ROOT } from './project.js';

const SCRIPT = `
import { CollectiveError, type Communicator, init } from 'tsccl';
import { Device, type DeviceArray } from 'tsccl/gpu';

type Equal<A, B> = [A, B] extends [B, A] ? (0 extends 1 & A ? false : true) : false;
await using comm: Communicator = await init();
const sum = await comm.allReduce(new Float32Array(3).fill(comm.rank + 1));
const [number, shared] = [await comm.allReduce(1), comm.allGatherSync(comm.alloc('int32', 1))];
const onDevice = (array: DeviceArray<'float32'>) => comm.allReduce(array);
const types: [
  Equal<typeof sum, Float32Array<ArrayBuffer>>,
  Equal<typeof number, number>,
  Equal<typeof shared, Int32Array>,
  Equal<Awaited<ReturnType<typeof onDevice>>, DeviceArray<'float32'>>,
] = [true, true, true, true];
// @ts-expect-error There is no such operator.
const refused = await comm.allReduce(sum, { op: 'median' }).catch((error) => error instanceof CollectiveError);
if (comm.rank === 0) console.log(sum[2], number, shared.length, refused, types.length, typeof Device.count());
`;

const TEST = `
import assert from 'node:assert/strict';
import { test } from 'tsccl/test';
test('counts', { ranks: 2 }, async (t) => assert.equal(await (await t.communicator()).allReduce(1), 2));
`;

const WAYS = {
  'the tarball': (project) => project.installTarball(),
  'a git URL': (project) => project.run(['npm', 'install', `git+${pathToFileURL(ROOT)}#HEAD`]),
};

for (const [way, install] of Object.entries(WAYS)) {
  describe(`installed from ${way}`, () => {
    const project = new Project();
    project.write('sum.ts', SCRIPT);
    project.write('count.test.js', TEST);
    project.write('count.ts', TEST);

    test('it installs', () => install(project));

    test('tsccl run runs TypeScript', async () => {
      assert.equal(await project.run(['npx', 'tsccl', 'run', '-n', '2', 'sum.ts']), '[0] 3 2 2 true 4 number\n');
    });

    test('tsccl perf prints its table, and writes a report', async () => {
      const table = await project.run([
        'npx',
        'tsccl',
        'perf',
        'all_reduce',
        '-b',
        '8',
        '-e',
        '8',
        '--report',
        'r.html',
      ]);
      assert.match(table, /Out of bounds values : 0 OK/);
      assert.match(readFileSync(join(project.folder, 'r.html'), 'utf8'), /Chart\.js/);
    });

    test('tsccl/test starts its ranks', async () => {
      assert.match(await project.run(['node', '--test', '--test-reporter=tap', 'count.test.js']), /^# pass 1$/m);
    });

    test('the types resolve, and are documented', async () => {
      await project.checkTypes('sum.ts', 'count.ts');
      const declared = readFileSync(
        join(project.folder, 'node_modules/tsccl/dist/communicator/operations.d.ts'),
        'utf8',
      );
      assert.match(declared, /\*\/\n\s*allReduce</);
    });
  });
}

test('publint finds nothing, and there are at most five dependencies', async () => {
  await new Project().run([join(ROOT, 'node_modules/.bin/publint'), '--strict', ROOT]);
  assert.ok(Object.keys(JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).dependencies).length <= 5);
});

const SMOKE = `
import { setTimeout as delay } from 'node:timers/promises';
import { init } from 'tsccl';
const comm = await init();
const shared = await comm.allReduce(comm.alloc('float32', 1e6).fill(comm.rank + 1));
const plain = comm.allReduceSync(new Float32Array(1e6).fill(2));
// The other rank's call then finishes in its progress thread.
if (comm.rank === 1) await delay(500);
console.log(JSON.stringify([shared.at(-1), plain.at(-1), await comm.allGatherValue({ rank: comm.rank })]));
await comm.destroy();
`;

for (const command of [['bun'], ['deno', 'run', '--allow-all']]) {
  const folder = process.env.TSCCL_TEST_RUNTIMES;
  test(`two ranks of ${command[0]} work together`, {
    skip: !folder && 'needs Bun and Deno in TSCCL_TEST_RUNTIMES',
  }, async () => {
    const project = new Project();
    await project.installTarball();
    project.write('smoke.js', SMOKE);
    const job = { TSCCL_ID: createUniqueId(), TSCCL_SIZE: '2', TSCCL_TIMEOUT: '60000' };
    const words = [join(folder, command[0]), ...command.slice(1), 'smoke.js'];
    for (const output of await Promise.all(
      ['0', '1'].map((TSCCL_RANK) => project.run(words, { ...job, TSCCL_RANK })),
    )) {
      assert.deepEqual(JSON.parse(output), [3, 4, [{ rank: 0 }, { rank: 1 }]]);
    }
  });
}
