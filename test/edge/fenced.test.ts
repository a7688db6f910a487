import assert from 'node:assert/strict';
import { suite } from '../support/suite.js';
import { clientOf, scriptedNode } from './scripted.js';

suite('a client of fenced controllers', (test) => {
  test('it hears fenced with every reason, and no_leader once one has healed', async (context) => {
    const nodes = [];
    for (const fenced of ['a bad disk', 'a bad state']) {
      nodes.push(Object.assign(await scriptedNode(context, { isLeading: false }), { fenced }));
    }
    const client = await clientOf(context, nodes, { retryForMs: 0 });
    const submit = () => client.submit({ command: ['true'] });
    await assert.rejects(submit, { code: 'fenced', outcome: 'rejected', message: /a bad disk.*a bad state/ });
    nodes[1]!.fenced = null;
    await assert.rejects(submit, { code: 'no_leader', message: /is fenced: a bad disk.*does not lead/ });
  });
});
