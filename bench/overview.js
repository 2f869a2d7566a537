// The rows of every operation in one table, as docs/performance.md has it.
import { geometricMean } from './compare.js';
import { worstOf } from './report.js';

const LARGE = 16 * 1024;
const local = (test) => (result) => result.transport === 'shm' && test(result);

/** Each is the geometric mean of one variant's ratios in some rows. */
const COLUMNS = {
  'Small, 2 ranks': ['plain/sync', local(({ bytes, ranks }) => bytes < LARGE && ranks === 2)],
  'Small, more': ['plain/sync', local(({ bytes, ranks }) => bytes < LARGE && ranks > 2)],
  'Large, alloc': ['alloc/sync', local(({ bytes }) => bytes >= LARGE)],
  'Large, plain': ['plain/sync', local(({ bytes }) => bytes >= LARGE)],
  'Large, threads': ['threads', local(({ bytes }) => bytes >= LARGE)],
  TCP: ['plain/sync', ({ transport }) => transport === 'tcp'],
  'Two nodes': ['plain/sync', ({ transport }) => transport === 'nodes'],
};

export function overview(results) {
  const rows = results.filter(({ part, ratios }) => part === 'operations' && ratios);
  if (rows.length === 0) return [];
  // Even and uneven counts together.
  const nameOf = ({ operation }) => operation.replace(/V$/, '');
  const cellsOf = (name, own) => {
    const means = Object.values(COLUMNS).map(([variant, test]) => {
      const ratios = own.filter(test).map((result) => result.ratios[variant]);
      return ratios.length > 0 ? geometricMean(ratios).toFixed(2) : '-';
    });
    return [name, ...means, Math.min(...own.map(worstOf)).toFixed(2)];
  };
  const head = ['Operation', ...Object.keys(COLUMNS), 'Worst'];
  const body = [...new Set(rows.map(nameOf))].map((name) =>
    cellsOf(
      name,
      rows.filter((row) => nameOf(row) === name),
    ),
  );
  return [head, head.map(() => '---'), ...body, cellsOf('All', rows)].map((cells) => `| ${cells.join(' | ')} |`);
}
