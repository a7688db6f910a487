import { instance } from '@viz-js/viz';

const viz = await instance();

/** Each picture is drawn on its own paper, so it reads the same on a light page and a dark one. */
export const colours = {
  paper: '#ffffff',
  group: '#f6f8fa',
  box: '#eef4fc',
  border: '#6e7f96',
  line: '#6e7781',
  text: '#1f2328',
  detail: '#57606a',
  guard: '#9a5b00',
} as const;

export function escaped(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function tinted(colour: string, html: string): string {
  return `<font color="${colour}">${html}</font>`;
}

export function leftAligned(lines: readonly string[]): string {
  return lines.map((line) => `${line}<br align="left"/>`).join('');
}

/** A label of a name and, beneath it, lines of small print. */
export function card(name: string, lines: readonly string[]): string {
  const details = lines.length > 0 ? `<tr><td><font point-size="11">${leftAligned(lines)}</font></td></tr>` : '';
  return `<<table border="0" cellspacing="0" cellpadding="2"><tr><td><b>${escaped(name)}</b></td></tr>${details}</table>>`;
}

/** Lays out DOT statements. An element with the id `state:PATH` gets `data-state="PATH"`; no ids are kept. */
export function draw(title: string, statements: readonly string[]): string {
  const { paper, box, border, line, text } = colours;
  const font = `fontname="Helvetica" fontcolor="${text}"`;
  const dot = `digraph {
    graph [${font} fontsize=14 bgcolor="${paper}" pad=0.25 nodesep=0.35 ranksep=0.4 compound=true newrank=true]
    node [${font} fontsize=14 shape=box style="rounded,filled" fillcolor="${box}" color="${border}" margin="0.14,0.06"]
    edge [${font} fontsize=11 color="${line}" arrowsize=0.7]
    ${statements.join('\n')}
  }`;
  const svg = viz.renderString(dot, { format: 'svg' });
  return svg
    .slice(svg.indexOf('<svg'))
    .replace(/<!--.*?-->\n|<title>.*?<\/title>\n/g, '')
    .replace(/ id="state:([^"]*)"/g, ' data-state="$1"')
    .replace(/ id="[^"]*"/g, '')
    .replaceAll('Helvetica,sans-Serif', 'Helvetica,Arial,sans-serif')
    .replace('<svg', `<svg role="img" aria-label="${escaped(title)}"`);
}
