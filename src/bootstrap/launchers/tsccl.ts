// `tsccl run` and `launch`, or anything else that sets our own variables.
import type { MeetingSettings } from '../../config/settings.js';
import { routeTo } from '../route.js';
import { checkSeat, type Job, wholeNumber } from '../seat.js';
import { parseUniqueId } from '../unique-id.js';
import { meetAt } from './launcher.js';

export function ownJob(settings: MeetingSettings): Job {
  const { TSCCL_ID: text, TSCCL_RANK: rank, TSCCL_SIZE: size } = process.env;
  const seat = () => checkSeat(wholeNumber(rank), wholeNumber(size), 'TSCCL_RANK', 'TSCCL_SIZE');
  if (text || !settings.commId) return { id: parseUniqueId(text, 'TSCCL_ID'), ...seat() };
  return { ...seat(), id: meetAt(routeTo(settings.commId), seat(), settings) };
}
