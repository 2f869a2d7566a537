// With `-g`, each process or thread has that many ranks, with a device each.

import type { Device } from '../../gpu/index.js';
import { type Communicator, createUniqueId, init } from '../../index.js';
import type { Options } from './options.js';

/** A rank that is measured, and its device if it has one. */
export interface Subject {
  readonly comm: Communicator;
  readonly device?: Device;
}

/** The devices of a node are dealt out in turn, so ranks share them if there are too few. */
export async function deviceRanks(
  world: Communicator,
  color: number,
  { gpus, firstDevice }: Options,
): Promise<Subject[]> {
  const { Device } = await import('../../gpu/index.js');
  const first = firstDevice ?? world.localRank * gpus;
  const devices = Array.from({ length: gpus }, (_, index) => new Device((first + index) % (Device.count() || 1)));
  if (gpus === 1) return [{ comm: await world.split({ color, config: { device: devices[0] } }), device: devices[0] }];

  const id = await world.broadcastValue(world.rank === 0 ? createUniqueId() : undefined);
  return Promise.all(
    devices.map(async (device, index) => {
      const all = await init({ id, rank: world.rank * gpus + index, size: world.size * gpus });
      const comm = await all.split({ color, config: { device } });
      await all.destroy();
      return { comm, device };
    }),
  );
}
