import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { findGpus, typeOfProduct } from '../../src/worker/system/gpus.js';
import { suite, type TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { workerBench } from './scripted-leader.js';

/** Puts a program in the place of `nvidia-smi`, which prints these lines. */
function pretend(context: TestContext, lines: string[], { visible = undefined as string | undefined, code = 0 } = {}) {
  const [folder, before] = [temporaryFolder(context), process.env];
  const script = `#!/bin/sh\n${lines.map((line) => `echo '${line}'\n`).join('')}exit ${code}\n`;
  writeFileSync(`${folder}/nvidia-smi`, script, { mode: 0o755 });
  process.env = { ...before, PATH: folder, CUDA_VISIBLE_DEVICES: visible };
  context.defer(() => (process.env = before));
}

const a100s = ['0, GPU-aa-0, NVIDIA A100-SXM4-80GB', '1, GPU-bb-1, NVIDIA A100-SXM4-80GB'];

suite("a worker's GPUs and labels", (test) => {
  test('go into its hello, unless they are malformed', async (context) => {
    const { join, start } = workerBench(context);
    assert.throws(() => start({ labels: ['two words'] }), /cannot offer that: .*labels/);
    assert.throws(() => start({ gpus: { count: 1, type: '' } }), /cannot offer that: .*gpuTypes/);
    const { hello } = (await join({ gpus: { count: 2, type: 'a100' }, labels: ['nvme', 'ib', 'nvme'] })).leader;
    assert.deepEqual([hello.capacity.gpus, hello.gpuTypes, hello.labels], [2, ['a100', 'a100'], ['nvme', 'ib']]);
  });

  test('a product has a short type', () => {
    const types = {
      'NVIDIA H100 80GB HBM3': 'h100',
      'Tesla V100-SXM2-32GB': 'v100',
      'NVIDIA L40S': 'l40s',
      'NVIDIA GH200 480GB': 'gh200',
      'NVIDIA GeForce RTX 4070 Ti': 'rtx4070ti',
      'NVIDIA RTX A6000': 'rtxa6000',
      'NVIDIA RTX 6000 Ada Generation': 'rtx6000ada',
    };
    assert.deepEqual(Object.keys(types).map(typeOfProduct), Object.values(types));
  });

  test('are detected within CUDA_VISIBLE_DEVICES, and go by UUID if they are mixed', (context) => {
    pretend(context, a100s);
    assert.deepEqual(findGpus('auto'), { names: ['0', '1'], types: ['a100', 'a100'] });
    pretend(context, [...a100s, '2, GPU-cc-2, Tesla T4'], { visible: '2,GPU-bb' });
    assert.deepEqual(findGpus('auto'), { names: ['GPU-cc-2', 'GPU-bb-1'], types: ['t4', 'a100'] });
    pretend(context, a100s, { visible: '5' });
    assert.throws(() => findGpus('auto'), /names 5, which nvidia-smi does not list/);
    pretend(context, ['No devices were found'], { code: 6 });
    assert.throws(() => findGpus('auto'), /could not ask nvidia-smi.*No devices were found/);
  });
});
