import { get, op, Routine, type Wat } from './routine.js';

type Parameters = ConstructorParameters<typeof Routine>[0];

/** Collects the functions of the module. */
export class Assembly {
  readonly #functions = new Map<Wat, string>();
  readonly #slots: string[] = [];
  readonly #exports: Wat[] = [];

  /** Adds a function and returns its name. Equal ones, such as a signed and an unsigned sum, are kept once. */
  add(routine: Routine): string {
    const text = routine.toString();
    const name = this.#functions.get(text) ?? `$function${this.#functions.size}`;
    this.#functions.set(text, name);
    return name;
  }

  /** Exports a function whose first argument picks one of `functions`, which gets the other arguments. */
  exportChoice(name: string, parameters: Parameters, functions: string[]): void {
    const code = new Routine({ choice: 'i32', ...parameters });
    const slot = op('i32.add', get('choice'), this.#slots.length);
    const signature = `(param ${Object.values(parameters).join(' ')})`;
    code.emit(op('call_indirect', signature, ...Object.keys(parameters).map(get), slot));
    this.#slots.push(...functions);
    this.#exports.push(`(export "${name}" (func ${this.add(code)}))`);
  }

  toString(): Wat {
    return `(module
      (import "env" "memory" (memory 1 65536 shared))
      (table ${this.#slots.length} ${this.#slots.length} funcref)
      (elem (i32.const 0) ${this.#slots.join(' ')})
      ${this.#exports.join('\n')}
      ${[...this.#functions].map(([text, name]) => `(func ${name} ${text})`).join('\n')})`;
  }
}
