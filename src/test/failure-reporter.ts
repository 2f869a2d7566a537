import type { TestEvent } from 'node:test/reporters';
import { inspect } from 'node:util';

/** The node:test reporter of a rank that a test started. Only a hook can fail there, and that is all it shows. */
export default async function* failureReporter(events: AsyncIterable<TestEvent>): AsyncGenerator<string> {
  for await (const event of events) {
    if (event.type === 'test:fail') yield `${inspect(event.data.details.error.cause)}\n`;
  }
}
