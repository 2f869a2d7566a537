// Which transports really work here, found by running two ranks over each.
import { launch } from '../../index.js';
import { error, type Finding, ok, warning } from './finding.js';
import { describeMeasure, type Measure } from './probe.js';

const SETUPS = {
  P2P: {},
  SHM: { NCCL_P2P_DISABLE: '1' },
  NET: { NCCL_P2P_DISABLE: '1', NCCL_SHM_DISABLE: '1' },
};
const PATIENCE_MS = '20000';

async function attempt(name: string, env: object): Promise<Finding> {
  try {
    const options = { ranks: 2, env: { TSCCL_TIMEOUT: PATIENCE_MS, TSCCL_TRACE: undefined, ...env } };
    const [result] = await launch<Measure>(new URL('./probe.js', import.meta.url), options);
    if (!result.intact) return error(name, 'Data came back changed', 'Do not use this machine, and report this');
    if (result.transport === name)
      return ok(name, `Works between two processes: ${describeMeasure(result).slice(name.length + 2)}`);
    const advice = 'Unset NCCL_P2P_DISABLE, NCCL_P2P_LEVEL and NCCL_SHM_DISABLE, unless you want that';
    return warning(name, `Not used: ranks here fall back to ${describeMeasure(result)}`, advice);
  } catch (cause) {
    const advice = name === 'NET' ? 'Bring up the loopback interface' : 'Allow memfd_create, eventfd and Unix sockets';
    return error(
      name,
      (cause as Error).message,
      `Do as that says. If it is a refusal by a sandbox: ${advice.toLowerCase()}`,
    );
  }
}

export async function transports(): Promise<Finding[]> {
  const findings = [];
  for (const [name, env] of Object.entries(SETUPS)) findings.push(await attempt(name, env));
  return findings;
}
