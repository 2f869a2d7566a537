// Joins the compiled modules into a few files, since Node takes longer to load 175 than to start. Each module keeps its
// path, as a file that re-exports it, so threads, lazy imports and tests all share one copy.
import { readdirSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { rollup } from 'rollup';

const [SOURCES, DIST] = ['../src', '../dist'].map((path) => fileURLToPath(new URL(path, import.meta.url)));

/** What a process or thread starts from, and what the launcher loads later. Modules are joined if the same ones of these import them. */
const ROOTS = new Map(
  Object.entries({
    index: 'library',
    'cli/main': 'cli',
    'launch/rank/process-entry': 'process',
    'launch/rank/thread-entry': 'thread',
    'os/helper-entry': 'helper',
    'engine/progress-thread': 'progress',
    'network/thread/main': 'network',
    'trace/thread/main': 'trace',
    'launch/absence': 'absence',
    'os/pages': 'pages',
  }).map(([path, name]) => [join(DIST, `${path}.js`), name]),
);

const names = readdirSync(SOURCES, { recursive: true })
  .filter((path) => path.endsWith('.ts') && !/(^|\/)(build|core)\//.test(path))
  .map((path) => path.slice(0, -'.ts'.length));

/** For each module, the name of its chunk. */
const chunks = new Map();

const keepPlaces = {
  name: 'keep-places',
  buildEnd() {
    for (const [root, name] of ROOTS) {
      const reached = new Set([root]);
      for (const id of reached) for (const imported of this.getModuleInfo(id).importedIds) reached.add(imported);
      for (const id of reached)
        if (id.startsWith(DIST) && !ROOTS.has(id)) chunks.set(id, chunks.has(id) ? `${chunks.get(id)}-${name}` : name);
    }
  },
  resolveImportMeta(property, { moduleId }) {
    if (property !== 'url') return null;
    return chunks.has(moduleId) ? `new URL('../${relative(DIST, moduleId)}', import.meta.url).href` : 'import.meta.url';
  },
};

const bundle = await rollup({
  input: Object.fromEntries(names.map((name) => [name, join(DIST, `${name}.js`)])),
  external: (id) => !id.startsWith('.') && !id.startsWith(DIST),
  plugins: [keepPlaces],
  preserveEntrySignatures: 'strict',
  treeshake: false,
  onwarn({ code, message }) {
    // A module of types only is empty, and modules may import each other's functions.
    if (code !== 'EMPTY_BUNDLE' && code !== 'CIRCULAR_DEPENDENCY') throw new Error(message);
  },
});
rmSync(join(DIST, 'chunks'), { recursive: true, force: true });
await bundle.write({
  dir: DIST,
  chunkFileNames: 'chunks/[name].js',
  manualChunks: (id) => chunks.get(id),
  onlyExplicitManualChunks: true,
  minifyInternalExports: false,
  hoistTransitiveImports: false,
});
