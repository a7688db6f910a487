// ESLint rules over the whole graph of relative imports. Type imports count: they tie files together for a reader too.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import ts from 'typescript';

const known = new Map();

function fileAt(importer, specifier) {
  if (!specifier.startsWith('.')) return undefined;
  const stem = resolve(dirname(importer), specifier).replace(/\.js$/, '');
  return [`${stem}.ts`, `${stem}.tsx`].find(existsSync);
}

/** An editor keeps the linter running while files change. */
function importsOf(file) {
  const { mtimeMs } = statSync(file);
  if (known.get(file)?.mtimeMs !== mtimeMs) {
    const { importedFiles } = ts.preProcessFile(readFileSync(file, 'utf8'));
    known.set(file, { mtimeMs, files: importedFiles.flatMap(({ fileName }) => fileAt(file, fileName) ?? []) });
  }
  return known.get(file).files;
}

/** The shortest chain of imports from `first` to a file that `isGoal`. */
function chainFrom(first, isGoal) {
  const chains = new Map([[first, [first]]]);
  for (const [file, chain] of chains) {
    if (isGoal(file)) return chain;
    for (const next of importsOf(file)) if (!chains.has(next)) chains.set(next, [...chain, next]);
  }
  return undefined;
}

function ruleAgainst(problem, goalOf, schema = []) {
  return {
    meta: { type: 'problem', schema },
    create(context) {
      function check({ source }) {
        const first = typeof source?.value === 'string' && fileAt(context.filename, source.value);
        const chain = first && chainFrom(first, goalOf(context));
        const names = chain && chain.map((file) => relative(context.cwd, file));
        if (names) context.report({ node: source, message: `${problem}: ${names.join(' → ')}` });
      }
      const kinds = ['ImportDeclaration', 'ImportExpression', 'ExportNamedDeclaration', 'ExportAllDeclaration'];
      return Object.fromEntries(kinds.map((kind) => [kind, check]));
    },
  };
}

export default {
  rules: {
    'no-circle': ruleAgainst('This import leads back here', (context) => (file) => file === context.filename),
    'only-reaches': ruleAgainst(
      'This import leads out of bounds',
      ({ cwd, options: [allowed] }) =>
        (file) =>
          !allowed.some((folder) => file.startsWith(resolve(cwd, folder) + '/')),
      [{ type: 'array', items: { type: 'string' } }],
    ),
  },
};
