/** A WebAssembly expression or statement, in the folded text format. */
export type Wat = string;

type ValueType = 'i32' | 'f64' | 'v128';

/** One instruction applied to its immediates and operands. */
export function op(name: string, ...operands: (Wat | number)[]): Wat {
  return `(${name} ${operands.map((operand) => (typeof operand === 'number' ? `(i32.const ${operand})` : operand)).join(' ')})`;
}

/** The value of a parameter or a local. */
export function get(name: string): Wat {
  return `(local.get $${name})`;
}

/** Collects the statements and locals of one function, which has a parameter `count` and does nothing if it is zero. */
export class Routine {
  readonly #parameters: Record<string, ValueType>;
  readonly #locals = new Map<string, ValueType>();
  readonly #invariants = new Map<Wat, string>();
  readonly #statements: Wat[] = [];
  #temporaries = 0;

  constructor(parameters: Record<string, ValueType>) {
    this.#parameters = parameters;
  }

  emit(statement: Wat): void {
    this.#statements.push(statement);
  }

  /** Assigns a local, which starts as zero and needs no declaration, and returns its value. */
  set(name: string, value: Wat, type: ValueType = 'i32'): Wat {
    if (!(name in this.#parameters)) this.#locals.set(name, type);
    this.emit(`(local.set $${name} ${value})`);
    return get(name);
  }

  /** Computes a vector once, for use until the enclosing {@link scope} ends. */
  hold(value: Wat): Wat {
    return /^\(local\.get \S+\)$/.test(value) ? value : this.set(`held${this.#temporaries++}`, value, 'v128');
  }

  /** Reuses the locals held inside `body`: V8's baseline tier clears every local at every call. */
  scope(body: () => void): void {
    const temporaries = this.#temporaries;
    body();
    this.#temporaries = temporaries;
  }

  /** A vector that depends on the parameters at most, computed once on entry. */
  invariant(value: Wat): Wat {
    const name = this.#invariants.get(value) ?? `invariant${this.#invariants.size}`;
    this.#invariants.set(value, name);
    this.#locals.set(name, 'v128');
    return get(name);
  }

  /** A constant vector of a shape such as `i16x8`, whose lanes repeat `pattern`. */
  constant(shape: string, ...pattern: (number | bigint)[]): Wat {
    const lanes = Array.from({ length: Number(shape.split('x')[1]) }, (_, lane) => pattern[lane % pattern.length]);
    return this.invariant(`(v128.const ${shape} ${lanes.join(' ').replaceAll('Infinity', 'inf')})`);
  }

  when(condition: Wat, then: () => void, otherwise?: () => void): void {
    this.emit(`(if ${condition} (then`);
    then();
    if (otherwise) {
      this.emit(') (else');
      otherwise();
    }
    this.emit('))');
  }

  /** Runs `body` while `condition` holds. */
  loop(condition: Wat, body: () => void): void {
    this.when(condition, () => {
      this.emit('(loop');
      body();
      this.emit(`(br_if 0 ${condition}))`);
    });
  }

  /** The function's text, from its parameters on. */
  toString(): Wat {
    const invariants = [...this.#invariants].map(([value, name]) => `(local.set $${name} ${value})`);
    return [
      ...Object.entries(this.#parameters).map(([name, type]) => `(param $${name} ${type})`),
      ...[...this.#locals].map(([name, type]) => `(local $${name} ${type})`),
      // Behind a condition they are no longer constants to V8, which would rebuild each one inside the loops.
      invariants.length > 0 ? `(if ${get('count')} (then ${invariants.join(' ')}))` : '',
      ...this.#statements,
    ].join('\n');
  }
}
