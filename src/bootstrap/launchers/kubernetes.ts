// An Indexed Job gives a pod only its index. The rest comes from the manifest, as in docs/kubernetes.yaml.
import { CollectiveError } from '../../errors/collective-error.js';
import { routeTo } from '../route.js';
import { localId } from '../unique-id.js';
import { type Launcher, meetAt, seatOf } from './launcher.js';

export const kubernetes: Launcher = {
  name: 'kubernetes',
  detect: () => Boolean(process.env.JOB_COMPLETION_INDEX),
  job(settings) {
    const seat = seatOf('JOB_COMPLETION_INDEX', 'TSCCL_SIZE', "set it to the Job's `completions` in the manifest");
    const { commId } = settings;
    if (!commId && seat.size > 1) {
      const message = 'A Kubernetes Job needs NCCL_COMM_ID; set it to <job>-0.<service>:<port> in the manifest';
      throw new CollectiveError('InvalidUsage', message);
    }
    return { ...seat, launcher: 'Kubernetes', id: commId ? meetAt(routeTo(commId), seat, settings) : localId() };
  },
};
