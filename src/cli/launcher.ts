#!/usr/bin/env node
// The executable. It is built as CommonJS, since Node's loader of ES modules alone costs a fifth of a command's time.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';
import type * as Everyday from './everyday.js';

const filename = join(__dirname, 'everyday.js');
// V8 passes over a cache that another version of it made, and compiles the source.
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData: readFileSync(`${filename}.cache`) });
const load = script.runInThisContext() as (require: NodeJS.Require) => typeof Everyday;
const main = './main.mjs';

void (load(require).runIfEveryday() ?? import(main));
