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

/** A label of lines of small print, under a name if one is given. */
export function card(lines: readonly string[], name?: string, align: 'center' | 'left' = 'center'): string {
  const heading = name ? `<tr><td align="${align}" cellpadding="2"><b>${escaped(name)}</b></td></tr>` : '';
  const rows = lines.map((line) => `<tr><td align="left"><font point-size="10">${line}</font></td></tr>`);
  return `<<table border="0" cellspacing="0" cellpadding="1">${heading}${rows.join('')}</table>>`;
}

/** Lays out DOT statements. An element with the id `state:PATH` gets `data-state="PATH"`; no ids are kept. */
export function draw(title: string, statements: readonly string[]): string {
  const { paper, box, border, line, text } = colours;
  // Graphviz places text without seeing the reader's fonts, and only monospace ones agree on widths.
  const font = `fontname="Courier" fontcolor="${text}"`;
  const dot = `digraph {
    graph [${font} fontsize=13 bgcolor="${paper}" pad=0.25 nodesep=0.35 ranksep=0.4 compound=true]
    node [${font} fontsize=13 shape=box style="rounded,filled" fillcolor="${box}" color="${border}" margin="0.1,0.05"]
    edge [${font} fontsize=10 color="${line}" arrowsize=0.7]
    ${statements.join('\n')}
  }`;
  const svg = viz.renderString(dot, { format: 'svg' });
  return svg
    .slice(svg.indexOf('<svg'))
    .replace(/<!--.*?-->\n|<title>.*?<\/title>\n/g, '')
    .replace(/ id="state:([^"]*)"/g, ' data-state="$1"')
    .replace(/ id="[^"]*"/g, '')
    .replaceAll('Courier,monospace', 'Menlo,DejaVu Sans Mono,Consolas,monospace')
    .replace('<svg', `<svg role="img" aria-label="${escaped(title)}"`);
}
