import { CollectiveError } from '../errors/collective-error.js';

export function checkPlatform({ platform, arch }: { platform: string; arch: string } = process): void {
  if (platform === 'linux' && (arch === 'x64' || arch === 'arm64')) return;
  throw new CollectiveError(
    'SystemError',
    `tsccl runs only on Linux on x64 or arm64, and this is ${platform} on ${arch}; use a Linux container or WSL`,
  );
}
