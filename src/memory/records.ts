// A record is a run of float64 cells in the window, named by the index of its first cell. State that the progress
// thread needs lives in records; only the calling thread makes and frees them.
import { PAGE, roundUp } from '../os/pages.js';
import { reserve, unmap, views } from './window.js';

const { f64 } = views;

/** Free records, by the power of two of their size. A cell therefore never becomes part of a record of another shape. */
const freeLists: number[][] = Array.from({ length: 32 }, () => []);

function sizeClass(cells: number): number {
  return Math.max(4, 32 - Math.clz32(cells - 1));
}

/** A record whose cells hold anything. */
export function takeRecord(cells: number): number {
  const power = sizeClass(cells);
  const free = freeLists[power];
  if (free.length === 0) {
    const size = 2 ** power;
    const batch = Math.max(size, PAGE / 8);
    const first = reserve(batch * 8) / 8;
    for (let record = first + batch - size; record >= first; record -= size) free.push(record | 0);
  }
  return free.pop() as number;
}

/** A record of zeros for long-lived state. No operation ever points into one, so a large one can really be freed. */
export function takeState(cells: number): number {
  if (cells * 8 >= PAGE) return reserve(roundUp(cells * 8, PAGE)) / 8;
  const record = takeRecord(cells);
  f64.fill(0, record, record + cells);
  return record;
}

export function giveState(record: number, cells: number): void {
  if (cells * 8 >= PAGE) unmap(record * 8, roundUp(cells * 8, PAGE));
  else giveRecord(record, cells);
}

export function giveRecord(record: number, cells: number): void {
  freeLists[sizeClass(cells)].push(record);
}
