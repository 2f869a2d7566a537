import { show } from '../errors/invalid.js';

/** Rejects the value being read; `problem` points at the part of it that is wrong. */
type Refuse = (problem?: string) => never;

/** One way of writing a setting's value: as a variable's text, or as the value of a config key. */
export interface Grammar<T, Input = string> {
  /** Completes "... must be". */
  readonly expected: string;
  parse(input: Input, refuse: Refuse): T;
}

/** Any text, taken as it stands. */
export const text: Grammar<string> = { expected: 'text', parse: (input) => input };

/** An integer as C writes it: decimal, `0x` hexadecimal or leading-zero octal. NaN for anything else. */
function parseInteger(input: string): number {
  const [, sign, digits = ''] = /^([+-]?)(0x[\da-f]+|0[0-7]*|[1-9]\d*)$/i.exec(input.trim()) ?? [];
  const value = Number.parseInt(digits, /^0\d/.test(digits) ? 8 : undefined);
  return sign === '-' ? 0 - value : value;
}

/** An integer from `min` to `max`. */
export function integer(expected: string, min = Number.MIN_SAFE_INTEGER, max = Number.MAX_SAFE_INTEGER) {
  return {
    expected,
    parse(input, refuse) {
      const value = parseInteger(input);
      return value >= min && value <= max ? value : refuse();
    },
  } satisfies Grammar<number>;
}

const asFlag = ({ expected, parse }: Grammar<number>): Grammar<boolean> => ({
  expected,
  parse: (input, refuse) => parse(input, refuse) !== 0,
});

/** A switch that only 1 turns on. */
export const strictFlag = asFlag(integer('0 or 1', 0, 1));

/** A switch that any integer but 0 turns on. */
export const flag = asFlag(integer('0 or 1'));

function findName<Name extends string>(names: readonly Name[], input: string): Name | undefined {
  const wanted = input.trim().toLowerCase();
  return names.find((name) => name.toLowerCase() === wanted);
}

/** One of `names`, in either case. */
export function oneOf<Name extends string>(names: readonly Name[]): Grammar<Name> {
  return { expected: `one of ${names.join(', ')}`, parse: (input, refuse) => findName(names, input) ?? refuse() };
}

/** `[^]name(,name)*`, where `^` means all except. Gives the chosen names in the order of `names`. */
export function listOf<Name extends string>(names: readonly Name[]): Grammar<readonly Name[]> {
  const accepted = [...names, 'ALL'];
  return {
    expected: `a list of ${accepted.join(', ')}`,
    parse(input, refuse) {
      const list = input.trim();
      const except = list.startsWith('^');
      const listed = splitList(except ? list.slice(1) : list, ',').map(
        (item) => findName(accepted, item) ?? refuse(`${show(item)} is not one of them`),
      );
      if (listed.length === 0) refuse('the list is empty');
      return names.filter((name) => (listed.includes(name) || listed.includes('ALL')) !== except);
    },
  };
}

/** The non-blank items between separators, trimmed. */
export function splitList(list: string, separator: string): string[] {
  return list
    .split(separator)
    .map((item) => item.trim())
    .filter((item) => item !== '');
}
