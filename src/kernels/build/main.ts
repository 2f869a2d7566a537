// Writes the WebAssembly module that holds a kernel for every type and operator in the table.
import { writeFileSync } from 'node:fs';
import binaryen from 'binaryen';
import { MODULE_URL } from '../load.js';
import { OPERATORS, supports, TYPES } from '../table.js';
import { Arithmetic } from './arithmetic.js';
import { Assembly } from './assembly.js';
import { addReduce, REDUCE_PARAMETERS } from './reduce.js';
import { Routine } from './routine.js';
import { SCALE_PARAMETERS, scaleRoutine } from './scale.js';

const assembly = new Assembly();

const unsupported = new Routine(REDUCE_PARAMETERS);
unsupported.emit('(unreachable)');
const reducers = TYPES.flatMap((type) =>
  OPERATORS.map((operator, opId) =>
    supports(type, opId) ? addReduce(assembly, new Arithmetic(type, operator)) : assembly.add(unsupported),
  ),
);
assembly.exportChoice('reduce', REDUCE_PARAMETERS, reducers);

const scalers = TYPES.map((type) => assembly.add(scaleRoutine(type)));
assembly.exportChoice('scale', SCALE_PARAMETERS, scalers);

const { Atomics: sharedMemory, NontrappingFPToInt, SIMD128 } = binaryen.Features;
const module = binaryen.parseText(assembly.toString());
module.setFeatures(sharedMemory | NontrappingFPToInt | SIMD128);
const binary = module.emitBinary();
// Compiling validates the module, and says what is wrong with it.
new WebAssembly.Module(binary as Uint8Array<ArrayBuffer>);
writeFileSync(MODULE_URL, binary);
