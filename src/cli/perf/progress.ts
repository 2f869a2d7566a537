import type { Report } from './results.js';

const ERASE = '\x1b[K';
const UP = '\x1b[A';

/**
 * Keeps a line under a table that says how far the run is. Whole lines are all that a launcher passes on, so each
 * ends by going up a line, which leaves the cursor at its start for whatever comes next.
 */
export function withProgress(table: Report, total: number): Report {
  const start = performance.now();
  let done = 0;
  const show = () => {
    const count = `row ${done + 1}${total === Infinity ? '' : ` of ${total}`}`;
    if (done < total)
      process.stdout.write(
        `${ERASE}# Measuring ${count}, after ${Math.round((performance.now() - start) / 1000)} s${UP}\n`,
      );
  };
  show();
  return {
    row(row) {
      process.stdout.write(ERASE);
      table.row(row);
      done++;
      show();
    },
    end(outcome) {
      process.stdout.write(ERASE);
      table.end(outcome);
    },
  };
}
