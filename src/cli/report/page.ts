import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { CollectiveError } from '../../errors/collective-error.js';
import { draw, sizeText } from './draw.js';
import type { Point, Series } from './series.js';

const STYLE = `
body { font: 15px/1.4 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
.chart { position: relative; height: 26rem }
table { border-collapse: collapse; margin: .5rem 0 1rem; font-variant-numeric: tabular-nums }
td, th { padding: .1rem .7rem; text-align: right }
.wrong { color: #b00020; font-weight: bold }`;

function escaped(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function cellsOf(point: Point | undefined): string {
  return [point?.microseconds, point?.bandwidth].map((value) => `<td>${value?.toFixed(2) ?? ''}</td>`).join('');
}

function tableOf({ label, out_of_place, in_place }: Series): string {
  const [apart, together] = [out_of_place, in_place].map(
    (points) => new Map(points.map((point) => [point.bytes, point])),
  );
  const sizes = [...new Set([...apart.keys(), ...together.keys()])];
  const rows = sizes.map(
    (bytes) => `<tr><td>${sizeText(bytes)}</td>${cellsOf(apart.get(bytes))}${cellsOf(together.get(bytes))}</tr>`,
  );
  const wrong = [...out_of_place, ...in_place].reduce((sum, point) => sum + point.wrong, 0);
  return `<details><summary>${escaped(label)}${wrong > 0 ? ` <span class="wrong">${wrong} wrong elements</span>` : ''}</summary>
<table><tr><th></th><th colspan="2">Out of place</th><th colspan="2">In place</th></tr>
<tr><th>Size</th><th>µs</th><th>GB/s</th><th>µs</th><th>GB/s</th></tr>
${rows.join('\n')}</table></details>`;
}

function pageOf(series: readonly Series[]): string {
  const library = join(dirname(createRequire(import.meta.url).resolve('chart.js')), 'chart.umd.min.js');
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Latency and bandwidth</title>
<style>${STYLE}</style>
<h1>Latency and bandwidth</h1>
<label>Buffers <select><option value="out_of_place">out of place<option value="in_place">in place</select></label>
<h2>Time for a call</h2>
<div class="chart"><canvas id="microseconds" role="img" aria-label="Time against size"></canvas></div>
<h2>Bus bandwidth</h2>
<div class="chart"><canvas id="bandwidth" role="img" aria-label="Bandwidth against size"></canvas></div>
<h2>Figures</h2>
${series.map(tableOf).join('\n')}
<script>${readFileSync(library, 'utf8').replace(/^\/\/# sourceMappingURL=.*/m, '')}</script>
<script>(${draw})(${JSON.stringify(series).replaceAll('<', '\\u003c')}, ${sizeText});</script>
</html>
`;
}

/** Writes one page that needs no other file, and no network. */
export function writePage(path: string, series: readonly Series[]): void {
  const page = pageOf(series);
  try {
    writeFileSync(path, page);
  } catch (cause) {
    throw new CollectiveError('InvalidArgument', `\`--report\` cannot be written: ${(cause as Error).message}`, {
      cause,
    });
  }
}
