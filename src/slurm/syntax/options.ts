// Command lines as GNU getopt reads them, since scripts rely on all of it: `-Xnu kim`, `-t5`, `--out=x`.

/** The command line, or a directive, is wrong. */
export class BadOption extends Error {}

/** An option's letter if it has one, then `=` if it needs a value, or `?` if one may be joined to it. */
type Form = string;

const takesValue = (form: Form = ''): boolean => /[=?]$/.test(form);

export interface OptionTable<Name extends string = string> {
  readonly honoured: Readonly<Record<Name, Form>>;
  /** Accepted, with no effect. docs/slurm.md lists each. */
  readonly hints: Readonly<Record<string, Form>>;
  /** Each with what to do instead. */
  readonly refused: Readonly<Record<string, readonly [form: Form, advice: string]>>;
  readonly aliases?: Readonly<Record<string, NoInfer<Name>>>;
  /** Variables that stand for options. */
  readonly variables?: Readonly<Record<string, NoInfer<Name>>>;
  /** Variables that stand for refused options. */
  readonly refusedVariables?: Readonly<Record<string, string>>;
  /** The first operand begins another program's command line. */
  readonly stopsAtOperand?: boolean;
}

export type OptionsOf<Table> = Table extends OptionTable<infer Name> ? Options<Name> : never;

type Given = readonly [name: string, value: string];

/** What was given, in order. The last of a name wins, and a flag's value is empty. */
export class Options<Name extends string> {
  constructor(
    readonly given: readonly Given[],
    readonly operands: readonly string[] = [],
  ) {}

  readonly has = (name: Name): boolean => this.get(name) !== undefined;

  readonly get = (name: Name): string | undefined => this.given.findLast(([other]) => other === name)?.[1];

  /** Which of some options that exclude each other came last. */
  lastOf<Some extends Name>(...names: Some[]): Some | undefined {
    return this.given.findLast(([name]) => names.includes(name as Some))?.[0] as Some | undefined;
  }

  /** Repeats add up. Undefined if there is no item. */
  list(name: Name): string[] | undefined {
    const items = this.given.flatMap(([other, value]) => (other === name ? value.split(',').filter(Boolean) : []));
    return items.length > 0 ? items : undefined;
  }

  /** `parse` returns undefined for what it cannot read. */
  read<Value>(name: Name, parse: (text: string) => Value | undefined): Value | undefined {
    const text = this.get(name);
    const value = text === undefined ? undefined : parse(text);
    if (text !== undefined && value === undefined) throw new BadOption(`Invalid --${name} specification: ${text}`);
    return value;
  }

  count(name: Name, least = 1): number | undefined {
    return this.read(name, (text) => (/^\d{1,9}$/.test(text) && Number(text) >= least ? Number(text) : undefined));
  }

  over(weaker: Options<Name>): Options<Name> {
    return new Options([...weaker.given, ...this.given], this.operands);
  }
}

export function formsOf({ honoured, hints, refused }: OptionTable): Map<string, Form> {
  const unwanted = Object.entries(refused).map(([name, [form]]) => [name, form] as const);
  return new Map([...unwanted, ...Object.entries({ help: '', usage: '', version: 'V', ...hints, ...honoured })]);
}

/** A long option may be cut short for as long as it stays the only one. */
function resolveLong(typed: string, forms: Map<string, Form>, { aliases = {} }: OptionTable): string {
  const spellings = [...forms.keys(), ...Object.keys(aliases)];
  const matches = spellings.includes(typed) ? [typed] : spellings.filter((name) => name.startsWith(typed));
  const [name, ...others] = new Set(matches.map((match) => aliases[match] ?? match));
  if (name === undefined) throw new BadOption(`unrecognized option '--${typed}'`);
  if (others.length > 0) throw new BadOption(`option '--${typed}' is ambiguous: --${matches.join(', --')}`);
  return name;
}

export function parseOptions<Name extends string>(table: OptionTable<Name>, words: readonly string[]): Options<Name> {
  const forms = formsOf(table);
  const [given, operands, rest]: [Given[], string[], string[]] = [[], [], words.toReversed()];

  function take(name: string, joined: string | undefined): void {
    const advice = table.refused[name]?.[1];
    if (advice !== undefined) throw new BadOption(`--${name} is not supported by xce: ${advice}`);
    const value = joined ?? (forms.get(name)?.endsWith('=') ? rest.pop() : '');
    if (value === undefined) throw new BadOption(`option '--${name}' requires an argument`);
    given.push([name, value]);
  }

  function takeLong(word: string): void {
    const [, typed = '', joined] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    const name = resolveLong(typed, forms, table);
    if (joined !== undefined && !takesValue(forms.get(name)))
      throw new BadOption(`option '--${name}' doesn't allow an argument`);
    take(name, joined);
  }

  function takeLetters(word: string): void {
    for (let at = 1; at < word.length; at++) {
      const [name] = [...forms].find(([, form]) => /^\w/.test(form) && form[0] === word[at]) ?? [];
      if (name === undefined) throw new BadOption(`invalid option -- '${word[at]}'`);
      if (takesValue(forms.get(name))) return take(name, word.slice(at + 1) || undefined);
      take(name, undefined);
    }
  }

  for (let word; (word = rest.pop()) !== undefined && word !== '--';) {
    if (word.startsWith('--')) takeLong(word);
    else if (/^-./s.test(word)) takeLetters(word);
    else if (operands.push(word) && table.stopsAtOperand) break;
  }
  return new Options(given, [...operands, ...rest.reverse()]);
}

function optionsInVariables<Name extends string>({
  honoured,
  refused,
  variables = {},
  refusedVariables = {},
}: OptionTable<Name>): Options<Name> {
  for (const [variable, name] of Object.entries(refusedVariables))
    if (process.env[variable])
      throw new BadOption(`${variable} stands for --${name}, which is not supported by xce: ${refused[name]?.[1]}`);
  return new Options(
    Object.entries(variables).flatMap(([variable, name]) => {
      const value = process.env[variable];
      const isOff = !takesValue(honoured[name]) && /^(0|no)$/i.test(value ?? '');
      return value && !isOff ? [[name, value] as const] : [];
    }),
  );
}

/** An option replaces its variable, even where repeats add up. */
export function withVariables<Name extends string>(
  given: Options<Name>,
  table: OptionTable<NoInfer<Name>>,
): Options<Name> {
  const defaults = optionsInVariables<Name>(table).given.filter(([name]) => !given.has(name as Name));
  return given.over(new Options<Name>(defaults));
}
