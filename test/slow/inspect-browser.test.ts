import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { build } from 'esbuild';
import { chromium } from 'playwright-core';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

/** Stands in for the hosted Inspector: the package's own receiver, listing each actor and its state. */
const receiver = `
  import { createBrowserReceiver } from '@statelyai/inspect';
  const names = new Map();
  createBrowserReceiver().subscribe(({ type, sessionId, name, snapshot }) => {
    if (type === '@xstate.actor') names.set(sessionId, name);
    if (type === '@xstate.snapshot') document.body.append(names.get(sessionId) + ' ' + JSON.stringify(snapshot.value) + ';');
  });
`;

async function serveStandIn(context: TestContext) {
  const { outputFiles } = await build({
    stdin: { contents: receiver, resolveDir: projectRoot },
    bundle: true,
    write: false,
  });
  const server = createServer(({ url }, response) => {
    response.setHeader('content-type', `${url === '/receiver.js' ? 'text/javascript' : 'text/html'}; charset=utf-8`);
    response.end(url === '/receiver.js' ? outputFiles[0]!.text : '<body><script src="/receiver.js"></script>');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}

suite('xce inspect in a browser', (test) => {
  test('shows living actors and new commits in the Inspector, and attaches again after a restart', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const run = cluster.startXce(['inspect', '--inspector-url', await serveStandIn(context)]);
    const [, url] = await run.printed(/open (\S+)\n/);
    const executablePath = execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
    const browser = await chromium.launch({ executablePath });
    context.defer(() => browser.close());
    const page = await browser.newPage();
    await page.goto(url!);
    const shown = async () => (await page.frameLocator('iframe').locator('body').textContent()) ?? '';

    await eventually('the leader', async () => (await shown()).includes('role {"leader":"writable"}'));
    await (await cluster.client()).submit({ command: ['true'] });
    await eventually('the commit', async () => /commit-\d+ "committed"/.test(await shown()));
    assert.match((await page.locator('p').textContent())!, /^Inspecting c1/);

    await cluster.kill('c1');
    await page.getByText('Not attached').waitFor();
    cluster.start('c1');
    await eventually('a fresh tree', async () => {
      const text = await shown();
      return text.includes('role {"leader":"writable"}') && !text.includes('commit-');
    });
  });
});
