#!/usr/bin/env node
// The executable. It is built as CommonJS, since Node's loader of ES modules alone costs a fifth of a command's time.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Script } from 'node:vm';
import type * as Slurm from '../slurm/main.js';
import type * as Everyday from './everyday.js';

/** The command's own bundle, if the build made one, and else that of its family. */
function loadPrecompiled(family: string, command = ''): unknown {
  const own = join(__dirname, `${family}-${basename(command)}.js`);
  const filename = existsSync(own) ? own : join(__dirname, `${family}.js`);
  // V8 accepts the bytecode of another build of Node with the same V8 version, and crashes on it. So the build names the
  // cache after the Node that made it, and any other compiles the source.
  const cache = `${filename}.${process.version}-${process.arch}-${statSync(process.execPath).size}.cache`;
  const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
  const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData });
  return (script.runInThisContext() as (require: NodeJS.Require) => unknown)(require);
}

const main = './main.mjs';

if (process.argv[2] === 'slurm') void (loadPrecompiled('slurm', process.argv[3]) as typeof Slurm).runSlurm();
else void ((loadPrecompiled('everyday', process.argv[2]) as typeof Everyday).runIfEveryday() ?? import(main));
