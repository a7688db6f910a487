// The program of a worker's keeper: `keeper.js DATA_DIRECTORY`. Only a worker starts it.
import { dirname, join } from 'node:path';
import { messageOf } from '../../protocol/errors.js';
import { serveKeeper } from '../../worker/keeper/serve.js';
import { systemClock } from './system-clock.js';

const [, program = '', dataDir = ''] = process.argv;
try {
  serveKeeper(dataDir, join(dirname(program), 'errand-thread.js'), systemClock);
} catch (error) {
  console.error(messageOf(error));
  process.exit(1);
}
