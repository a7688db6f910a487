// Rewrites visualizations/ from the charts in src/machines.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { folder, generate } from './visualize/generate.js';

const files = await generate();
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder);
for (const [name, text] of files) writeFileSync(new URL(name, folder), text);
console.log(`wrote ${files.size} files to visualizations/`);
