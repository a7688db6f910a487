import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { page as commandsPage, withReference } from '../../scripts/reference/generate.js';
import { projectRoot } from '../support/built.js';
import { suite } from '../support/suite.js';

const pages = ['.', 'docs', 'visualizations'].flatMap((folder) =>
  readdirSync(join(projectRoot, folder))
    .filter((name) => name.endsWith('.md'))
    .map((name) => join(folder, name)),
);

const proseOf = (page: string) => readFileSync(join(projectRoot, page), 'utf8').replace(/^```[^]*?^```/gm, '');

function linksOf(page: string) {
  return [...proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

/** As GitHub makes them from headings. */
function anchorsOf(page: string) {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

suite('the manual', (test) => {
  test('every relative link leads to a file, and to a heading if it names one', () => {
    const broken = pages.flatMap((page) =>
      linksOf(page)
        .filter(
          ({ file, anchor }) => !existsSync(join(projectRoot, file)) || (anchor && !anchorsOf(file).includes(anchor)),
        )
        .map((link) => ({ page, ...link })),
    );
    assert.deepEqual(broken, []);
  });

  test('the reference is that of the commands; `npm run reference` makes it so', async () => {
    const text = readFileSync(commandsPage, 'utf8');
    assert.equal(await withReference(text), text);
  });

  test('the README links to every page', () => {
    const linked = new Set(['README.md', ...linksOf('README.md').map(({ file }) => file)]);
    assert.deepEqual(
      pages.filter((page) => !linked.has(page)),
      [],
    );
  });
});
