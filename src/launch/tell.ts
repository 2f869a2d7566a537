import { channel } from 'node:diagnostics_channel';
import type { Report } from './protocol.js';

/** It is found by name, so it works even if the rank has loaded another copy of this package than the launcher. */
export const reports = channel('tsccl:report');

/** Sends a report from inside a rank to its launcher. */
export function tellLauncher(report: Report): void {
  reports.publish(report);
}
