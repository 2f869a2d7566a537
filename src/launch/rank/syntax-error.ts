import { runInNewContext } from 'node:vm';

/**
 * Puts the file and line in the stack of an ES module's syntax error. Node keeps them aside, and adds them only when
 * it prints the error itself or when the error passes through `node:vm`.
 */
export function locateSyntaxError(error: unknown): void {
  if (!(error instanceof SyntaxError) || !/^SyntaxError.*\n +at .*node:internal/.test(String(error.stack))) return;
  try {
    runInNewContext('throw error', { error });
  } catch {
    // Its stack has been changed in place.
  }
}
