import { show } from '../errors/invalid.js';
import { type Grammar, listOf, oneOf, splitList } from './grammar.js';

const COLLECTIVES = ['allReduce', 'reduce', 'broadcast', 'allGather', 'reduceScatter'] as const;
const DDA_FORMS = ['OneShot', 'TwoShot'] as const;
const ONLY_IN_NCCL = ['CollNetDirect', 'CollNetChain', 'NVLS', 'NVLSTree'] as const;
export const ALGORITHMS = [
  'DDA',
  'Ring',
  'Tree',
  'PAT',
  'Doubling',
  'Hierarchical',
  'Chain',
  ...DDA_FORMS,
  ...ONLY_IN_NCCL,
] as const;
export const PROTOCOLS = ['LL', 'LL128', 'Simple'] as const;

/** The collectives whose algorithm and protocol can be chosen. */
export type TunedCollective = (typeof COLLECTIVES)[number];
export type AlgorithmName = (typeof ALGORITHMS)[number];
export type ProtocolName = (typeof PROTOCOLS)[number];

/** The algorithms or protocols that each collective may use. */
export interface Selection<Name extends string> {
  /** As the user wrote it; undefined for the default. */
  readonly text: string | undefined;
  readonly allowed: Readonly<Record<TunedCollective, readonly Name[]>>;
}

const forEvery = <Name>(names: readonly Name[]) =>
  Object.fromEntries(COLLECTIVES.map((collective) => [collective, names])) as Record<TunedCollective, readonly Name[]>;

/** The selection that restricts nothing. */
export function unrestricted<Name extends string>(names: readonly Name[]): Selection<Name> {
  return { text: undefined, allowed: forEvery(names) };
}

/** What a list that starts with `^` leaves. `DDA` stands for both of its forms, so it goes with either, and they with it. */
function excluding<Name extends string>(left: readonly Name[]): readonly Name[] {
  const has = (name: string) => left.includes(name as Name);
  const gone: readonly string[] = has('DDA') ? (DDA_FORMS.every(has) ? [] : ['DDA']) : DDA_FORMS;
  return left.filter((name) => !gone.includes(name));
}

/** `entry(;entry)*`, where an entry is `[collective:][^]name(,name)*` and only the first may omit its collective. */
export function selectionOf<Name extends string>(names: readonly Name[]): Grammar<Selection<Name>> {
  const list = listOf(names);
  const collectives = oneOf(COLLECTIVES);
  return {
    expected: list.expected,
    parse(text, refuse) {
      const entries = splitList(text, ';');
      if (entries.length === 0) refuse('the list is empty');
      const chosen = (input: string) => {
        const listed = list.parse(input, refuse);
        return input.trim().startsWith('^') ? excluding(listed) : listed;
      };
      let allowed = forEvery(names);
      for (const [index, entry] of entries.entries()) {
        const colon = entry.indexOf(':');
        if (colon >= 0) {
          const prefix = entry.slice(0, colon);
          const collective = collectives.parse(prefix, () => refuse(`${show(prefix)} is not ${collectives.expected}`));
          allowed[collective] = chosen(entry.slice(colon + 1));
        } else if (index === 0) {
          allowed = forEvery(chosen(entry));
        } else {
          refuse(`after a ";" the collective comes first, as in ${show(`allReduce:${entry}`)}`);
        }
      }
      return { text, allowed };
    },
  };
}

/** A longer list is spelled by what it leaves out, which keeps it within what `split` exchanges. */
const MAX_LISTED = 55;

/** A selection in its own grammar, the same for every spelling of it. */
export function formatSelection<Name extends string>(
  { text, allowed }: Selection<Name>,
  names: readonly Name[],
): string {
  if (text === undefined) return 'ALL';
  const lists = COLLECTIVES.map((collective) => {
    if (allowed[collective].length === names.length) return 'ALL';
    const list = allowed[collective].join(',') || '^ALL';
    return list.length > MAX_LISTED ? `^${names.filter((name) => !allowed[collective].includes(name))}` : list;
  });
  const base = lists.find((list) => lists.filter((other) => other === list).length > lists.length / 2) ?? 'ALL';
  const exceptions = lists.flatMap((list, index) => (list === base ? [] : `${COLLECTIVES[index]}:${list}`));
  return [base, ...exceptions].join(';');
}
