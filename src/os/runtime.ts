/** Bun and Deno have most of Node's interface, but not what lies under it. */
export const runtime = ['bun', 'deno'].find((name) => name in process.versions) ?? 'node';
