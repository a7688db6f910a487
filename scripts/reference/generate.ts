import type { Option } from 'commander';
import { format, resolveConfig } from 'prettier';
import { allGroups } from '../../src/cli/groups.js';
import { type Entry, outlineOf } from '../../src/cli/outline.js';

export const page = new URL('../../docs/commands.md', import.meta.url);

const marker = '<!-- `npm run reference` writes the rest of this page from the commands themselves. -->';
/** The top of the page explains these once, for every command that has them. */
const commonFlags = ['--controllers', '--retry-for', '--json', '--stale', '--key'];
const accessFlags = ['--token-file', '--tls-ca'];

const code = (text: string): string => `\`${text.replaceAll('|', '\\|')}\``;
const prose = (text: string): string => text.replace(/[|*<]/g, '\\$&');
const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
const identityOf = ({ flags, description }: Option): string => `${flags} ${description}`;

function rowOf({ flags, description, argChoices, mandatory }: Option): string {
  const written = flags.replace(/<(.*)>/, (_, value: string) => value.toUpperCase());
  const notes = [argChoices && `: ${argChoices.map(code).join(', ')}`, mandatory && ' (required)'];
  return `| ${code(written)} | ${capitalized(prose(description))}${notes.filter(Boolean).join('')} |`;
}

function usageOf({ path, command }: Entry): string {
  const [usage = ''] = command.usage().replace('[options]', '').split('\n');
  return [
    ...path,
    usage
      .replace(/[<]([^>]*)>/g, '$1')
      .trim()
      .toUpperCase(),
  ]
    .join(' ')
    .trim();
}

/** A flag is explained under the first command that has it. `explained` names that command. */
function sectionOf(entry: Entry, explained: Map<string, string>): string[] {
  const isClient = entry.options.some(({ long }) => long === '--controllers');
  const own = entry.options.filter(
    ({ long = '' }) => !commonFlags.includes(long) && !(isClient && accessFlags.includes(long)),
  );
  const shared = new Map<string, string[]>();
  const rows: string[] = [];
  for (const option of own) {
    const first = explained.get(identityOf(option));
    if (first) shared.set(first, [...(shared.get(first) ?? []), code(option.long ?? '')]);
    else rows.push(rowOf(option));
    explained.set(identityOf(option), first ?? entry.path.join(' '));
  }
  const borrowed = [...shared].map(([first, flags]) => ` As for ${code(first)}: ${flags.join(', ')}.`);
  return [
    `**${code(usageOf(entry))}** ${prose(entry.command.description())}.${borrowed.join('')}`,
    rows.length > 0 ? ['| Flag | Meaning |', '| --- | --- |', ...rows].join('\n') : '',
  ];
}

/** The page, with all after its marker written anew. */
export async function withReference(text: string): Promise<string> {
  const explained = new Map<string, string>();
  const [, ...entries] = await outlineOf(allGroups);
  const sections = entries.flatMap((entry) => [
    entry.path.length === 2 ? `### ${entry.path.join(' ')}` : '',
    ...(entry.command.commands.length > 0 ? [] : sectionOf(entry, explained)),
  ]);
  const whole = [text.slice(0, text.indexOf(marker)) + marker, ...sections].join('\n\n');
  return format(whole, { ...(await resolveConfig(page)), parser: 'markdown' });
}
