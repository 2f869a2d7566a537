import { init } from 'tsccl';

const comm = await init();
console.log(await comm.allReduce(1));
