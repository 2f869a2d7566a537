// Module hooks that make `.ts` files ES modules whatever package.json says, so that top-level `await` works anywhere.
import type { ResolveFnOutput, ResolveHookContext } from 'node:module';

type Resolved = ResolveFnOutput | Promise<ResolveFnOutput>;

let script: string;

/** Takes the URL of the script that this module stands in for as the main module. */
export function initialize(url: string): void {
  script = url;
}

function asModule(resolved: ResolveFnOutput): ResolveFnOutput {
  return /^file:[^?#]*\.tsx?($|[?#])/.test(resolved.url) ? { ...resolved, format: 'module' } : resolved;
}

export function resolve(
  specifier: string,
  context: ResolveHookContext,
  next: (specifier: string) => Resolved,
): Resolved {
  const resolved = next(specifier === import.meta.url ? script : specifier);
  if (!context.conditions?.includes('import')) return resolved;
  return resolved instanceof Promise ? resolved.then(asModule) : asModule(resolved);
}
