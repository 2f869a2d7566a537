// Runs every JavaScript and TypeScript sample of the manual in a user's project, and checks the types of the latter.
// A first line of `// name.js` makes a sample a module for others, and `// npx tsccl run ...` says how to run it.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Device } from 'tsccl/gpu';
import { Project, ROOT } from './project.js';

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
const samples = pages
  .filter((page) => page.endsWith('.md'))
  .flatMap((page) =>
    [...readFileSync(join(ROOT, page), 'utf8').matchAll(/^```([jt]s)\n(.*?)^```/gms)].map(
      ([, language, code], index) => {
        const module = /^\/\/ (\w+\.[jt]s)\n/.exec(code)?.[1];
        return { page, code, module, file: module ?? `${page.replace(/\W/g, '-')}-${index + 1}.${language}` };
      },
    ),
  );

function commandOf({ code, file }) {
  const flags = /^\/\/ npx tsccl run (.*?) \w+\.[jt]s\b/.exec(code)?.[1];
  const startsOwnRanks = /'tsccl\/test'|\b(launch|initAll|createUniqueId)\(/.test(code);
  if (!flags && startsOwnRanks) return ['node', '--import', 'tsx', file];
  return ['npx', 'tsccl', 'run', ...(flags ?? '-n 2').split(' '), file];
}

const project = new Project();
for (const { file, code } of samples) project.write(file, code);

test('the samples have the right types', async () => {
  assert.ok(samples.length >= 10);
  await project.installTarball();
  await project.checkTypes(...samples.map(({ file }) => file).filter((file) => file.endsWith('.ts')));
});

for (const sample of samples.filter(({ module }) => !module)) {
  const skip = /'tsccl\/gpu'/.test(sample.code) && Device.count() === 0 && 'needs a GPU';
  test(`${sample.file} runs`, { skip }, () => project.run(commandOf(sample)));
}
