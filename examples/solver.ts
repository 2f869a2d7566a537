//   npx tsccl run -n 2 solver.ts [side of the grid, at least 2 for each rank]
import { init } from 'tsccl';
import { solve } from './poisson.ts';

await using comm = await init();
const result = await solve(comm, Number(process.argv[2] ?? 768));
if (comm.rank === 0) console.log(JSON.stringify(result));
