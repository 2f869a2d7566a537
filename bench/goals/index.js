// The aims that are not rows of a table. Each takes the options and the peers, and gives lines of text.
import { memory } from './memory.js';
import { overlap } from './overlap.js';
import { startUp } from './start-up.js';

export const GOALS = { startup: startUp, overlap, memory };
