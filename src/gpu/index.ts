export { Device } from './device.js';
export { DeviceArray, type TransferOptions } from './device-array.js';
export type { DeviceEvent, DeviceStream } from './device-stream.js';
