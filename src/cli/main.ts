import { allGroups } from './groups.js';
import { runProgram } from './program.js';

await runProgram(allGroups);
