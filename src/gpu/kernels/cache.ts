// Compiling takes seconds, so the result is kept in the user's cache folder.
import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { compile } from '../../os/gpu-compiler.js';
import type { Vendor } from '../../os/gpu-vendors.js';
import { SOURCE } from './source.js';

const DIGEST_BYTES = 32;

function digest(contents: string | Buffer): Buffer {
  return createHash('sha256').update(contents).digest();
}

/** A file starts with the digest of the rest, because a driver may crash on a damaged module. */
function read(path: string): Buffer | undefined {
  try {
    const file = readFileSync(path);
    const image = Buffer.from(file.subarray(DIGEST_BYTES));
    return digest(image).equals(file.subarray(0, DIGEST_BYTES)) ? image : undefined;
  } catch {
    return undefined;
  }
}

function keep(path: string, image: Buffer): void {
  const draft = `${path}.${randomUUID()}`;
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(draft, Buffer.concat([digest(image), image]), { mode: 0o600 });
    renameSync(draft, path);
  } catch {
    // With nowhere to write, every process compiles.
  }
}

/** The module for an architecture, or for the current device, which is of this `model`. */
export function compiledKernel(vendor: Vendor, architecture: string | undefined, model: string): Buffer {
  const key = digest([architecture ?? model, ...vendor.compilerOptions(architecture), SOURCE].join('\n'));
  const path = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tsccl', `${key.toString('hex')}.module`);
  const cached = read(path);
  if (cached) return cached;
  const image = compile(vendor, SOURCE, architecture);
  keep(path, image);
  return image;
}
