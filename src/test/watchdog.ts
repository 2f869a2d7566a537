// A thread that kills its process when an alarm is not called off in time.
import { writeSync } from 'node:fs';
import { parentPort } from 'node:worker_threads';

export interface Alarm {
  readonly delay: number;
  readonly message: string;
}

let timer: NodeJS.Timeout | undefined;

parentPort?.on('message', (alarm: Alarm | undefined) => {
  clearTimeout(timer);
  if (!alarm) return;
  timer = setTimeout(() => {
    try {
      writeSync(2, `${alarm.message}\n`);
    } finally {
      process.kill(process.pid, 'SIGKILL');
    }
  }, alarm.delay);
});
