import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import imports from './scripts/lint-imports.mjs';

/** What each folder of src/ may import, besides protocol and ports. */
const layers = {
  protocol: [],
  ports: [],
  wal: [],
  raft: [],
  state: ['machines'],
  scheduler: ['state'],
  machines: [],
  actors: ['wal', 'raft', 'state', 'scheduler', 'machines'],
  transport: [],
  api: ['actors', 'state', 'transport'],
  worker: ['wal', 'transport', 'machines'],
  client: ['transport'],
  dashboard: [],
};
const core = ['raft', 'state', 'scheduler', 'machines', 'actors'];
/** Consensus knows nothing of jobs, not even through other files. */
const belowConsensus = ['actors/consensus', 'actors/supervision', 'machines', 'raft', 'wal', 'protocol', 'ports'].map(
  (folder) => `src/${folder}`,
);

function importRule(folder, allowed) {
  const forbidden = [...Object.keys(layers), 'cli', 'slurm'].filter(
    (other) => ![folder, 'protocol', 'ports', ...allowed].includes(other),
  );
  const patterns = [
    {
      regex: `^(\\.\\./)+(${forbidden.join('|')})/`,
      allowTypeImports: folder === 'machines',
      message: `src/${folder} may import only ${['protocol', 'ports', ...allowed].join(', ')}.`,
    },
  ];
  if (core.includes(folder)) {
    patterns.push({
      regex: '^(node:(?!zlib$|crypto$|util$|assert)|ws$|nanoid$|pino$)',
      message: 'The core reaches the outside through ports.',
    });
  }
  return {
    files: [`src/${folder}/**`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
}

export default [
  { ignores: ['dist', '.build'] },
  js.configs.recommended,
  ...tseslint.configs.strict,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: 'error',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['src/**/*.{ts,tsx}', 'bench/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { files: ['src/**/*.{ts,tsx}'], plugins: { imports }, rules: { 'imports/no-circle': 'error' } },
  { files: ['src/actors/consensus/**'], rules: { 'imports/only-reaches': ['error', belowConsensus] } },
  ...Object.entries(layers).map(([folder, allowed]) => importRule(folder, allowed)),
  importRule('slurm', ['client', 'cli']),
  {
    files: core.map((folder) => `src/${folder}/**`),
    rules: {
      'no-restricted-globals': [
        'error',
        'setTimeout',
        'setInterval',
        'setImmediate',
        'queueMicrotask',
        'performance',
        'process',
        'Promise',
      ],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
      'no-restricted-syntax': ['error', 'AwaitExpression', 'NewExpression[callee.name="Date"][arguments.length=0]'],
    },
  },
  {
    files: ['src/dashboard/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-syntax': [
        'error',
        { selector: '[name=/^(dangerouslySetInnerHTML|innerHTML|outerHTML)$/]', message: "Users' text stays text." },
      ],
    },
  },
  { files: ['test/**'], rules: { '@typescript-eslint/no-non-null-assertion': 'off' } },
];
