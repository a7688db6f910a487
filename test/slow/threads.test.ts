// Needs python3: neither Node nor a shell can end its first thread alone.
import assert from 'node:assert/strict';
import { suite } from '../support/suite.js';
import { workerBench } from '../worker/scripted-leader.js';

const mebibyte = 2 ** 20;

suite('a job with threads', (test) => {
  test('a process whose first thread has left is still held to its memory limit', async (context) => {
    const { leader } = await workerBench(context).join();
    const program = `import ctypes, threading, time
def grow():
    while ') Z ' not in open('/proc/self/stat').read(): time.sleep(0.01)
    held = b'x' * ${80 * mebibyte}
    time.sleep(20)
threading.Thread(target=grow).start()
ctypes.CDLL(None).pthread_exit(None)`;
    leader.launch(1, { command: ['python3', '-c', program], memoryBytes: 48 * mebibyte });
    assert.equal((await leader.end(1)).exceeded, 'memory-limit');
  });
});
