// Rewrites the reference in docs/commands.md from the commands.
import { readFileSync, writeFileSync } from 'node:fs';
import { page, withReference } from './reference/generate.js';

writeFileSync(page, await withReference(readFileSync(page, 'utf8')));
