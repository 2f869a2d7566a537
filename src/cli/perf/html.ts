import { writePage } from '../report/page.js';
import { seriesOf } from '../report/series.js';
import type { Options } from './options.js';
import type { Member, Report, Row } from './results.js';

const SAVE_MS = 2000;

/** A page of charts. It is saved as the run goes, so that one which is stopped keeps what it measured. */
export function openHtml(path: string, { collective, overlay }: Options, devices: readonly Member[]): Report {
  const results: Row[] = [];
  let savedAt = 0;
  const save = () => {
    writePage(path, [...seriesOf('This run', { results, config: { collective, devices } }), ...overlay]);
    savedAt = performance.now();
  };
  save();
  return {
    row(row) {
      results.push(row);
      if (performance.now() - savedAt >= SAVE_MS) save();
    },
    end: save,
  };
}
