import assert from 'node:assert/strict';
import { signInLink } from '../../src/cli/dev/layout.js';
import { failure } from '../../src/protocol/errors.js';
import { restartCorrupt } from '../edge/corrupt-member.js';
import { openPage } from '../support/browser.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

const markup = '<img src=x onerror=alert(1)>';

suite('the dashboard in Chromium', (test) => {
  test('follows a job through the death of the leader that served it, and says when quorum and cluster are gone', async (context) => {
    const cluster = await ProcessCluster.start(context);
    const client = await cluster.client();
    const { page, faults } = await openPage(context);
    const first = await cluster.leader();
    const output = page.getByRole('region', { name: 'Output' });

    await page.goto(signInLink([cluster.address(first)], cluster.token));
    await page.getByText(`${first} leads in term`).waitFor();
    assert.equal(page.url(), `http://${cluster.address(first)}/`);

    await page.getByRole('link', { name: 'Jobs' }).click();
    await page.getByText('No jobs yet').waitFor();
    const script = `echo '${markup}'; while echo tick; do sleep 0.2; done`;
    const { id } = await client.submit({ name: markup, command: ['sh', '-c', script] });
    await page.getByRole('row').filter({ hasText: 'running' }).getByRole('link', { name: markup }).click();
    await page.getByRole('heading', { name: markup }).waitFor();
    await output.getByText(`${markup} tick tick`).waitFor();
    assert.equal(await page.locator('main img').count(), 0);

    await cluster.kill(first);
    const survivors = cluster.controllers.filter((name) => name !== first);
    const second = await cluster.leader(survivors);
    await page.getByText(`${second} leads in term`).waitFor();
    const ticks = (await output.innerText()).split('tick').length;
    await output.getByText('tick '.repeat(ticks + 5)).waitFor();

    await page.getByRole('button', { name: 'Cancel job' }).press('Enter');
    assert.equal((await cluster.http(second, `GET /v1/jobs/${id}`)).body.state, 'running');
    await page.getByRole('button', { name: 'Cancel it' }).press('Enter');
    await page.getByText('Job cancelled').waitFor();

    await page.getByRole('link', { name: 'Charts' }).click();
    await page.locator('.lit[data-state="leader.writable"]').waitFor();
    assert.equal(await page.locator('.lit').count(), 1);
    await page.getByRole('link', { name: 'Cluster' }).click();
    await page.getByRole('row', { name: new RegExp(`^${first} .* unreachable`) }).waitFor();

    cluster.freeze(second);
    await page.getByRole('alert').getByText('No quorum.').waitFor();
    await page.getByRole('link', { name: 'Jobs' }).click();
    await page.getByRole('link', { name: markup }).waitFor();
    await cluster.kill(...survivors);
    await page.getByRole('alert').getByText('The cluster is unreachable.').waitFor();
    assert.deepEqual(faults, []);
  });

  test('refuses a wrong token, then pages and filters jobs and shows the end of a long output', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const client = await cluster.client();
    await client.submit({ name: 'loud', command: ['seq', '500000'] });
    await Promise.all(Array.from({ length: 119 }, () => client.submit({ command: ['true'], hold: true })));
    const { page, faults } = await openPage(context);
    async function signIn(token: string) {
      await page.getByLabel('Token').fill(token);
      await page.keyboard.press('Enter');
    }
    async function shows(newest: number, oldest: number) {
      await page.locator(`tbody tr:first-child th a[href="#/jobs/${newest}"]`).waitFor();
      const ids = await page.locator('tbody th').allInnerTexts();
      assert.deepEqual(
        ids,
        Array.from({ length: newest - oldest + 1 }, (_, index) => String(newest - index)),
      );
    }

    await page.goto(`http://${cluster.address('c1')}/#/jobs`);
    await signIn('wrong');
    await page.getByRole('alert').getByText('You are not signed in').waitFor();
    await signIn(cluster.token);

    await shows(120, 71);
    for (const [button, newest, oldest] of [
      ['Older', 70, 21],
      ['Older', 20, 1],
      ['Newer', 70, 21],
    ] as const) {
      await page.getByRole('button', { name: button }).click();
      await shows(newest, oldest);
    }
    await page.getByLabel('State').selectOption('done');
    await shows(1, 1);

    await page.getByRole('link', { name: 'loud' }).click();
    const output = page.getByRole('region', { name: 'Output' }).locator('pre');
    await output.filter({ hasText: '499999 500000' }).waitFor();
    assert.equal((await output.innerText()).trimEnd().split('\n').length, 5000);
    assert.deepEqual(faults, []);
  });

  test("shows an array's tasks, and cancels it again after a retry that the page never saw", async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const client = await cluster.client();
    const { id } = await client.submit({ command: ['true'], array: { range: '1-1200' }, gpus: 1 });
    const pending = await client.getJob(id);
    const { page } = await openPage(context);
    await page.route(`**/v1/jobs/${id}`, (route) => route.fulfill({ json: pending }));
    await page.goto(signInLink(cluster.addresses, cluster.token));
    await page.getByRole('link', { name: 'Jobs' }).click();
    await page.getByRole('link', { name: 'true' }).click();
    await page.getByText('1,200 pending').waitFor();
    for (const round of [1, 2]) {
      await page.getByRole('button', { name: 'Cancel job…' }).click();
      await page.getByRole('button', { name: 'Cancel it' }).click();
      await page.getByRole('dialog').waitFor({ state: 'hidden' });
      assert.equal((await client.getJob(id)).state, 'cancelled', `round ${round}`);
      await client.retry(id);
    }
  });

  test('shows a viewer a corrupt member as fenced, on its own page and on that of another', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const client = await cluster.client();
    const { token } = await client.createToken({ owner: 'ops', role: 'viewer' });
    await cluster.converged();
    await cluster.kill('c3');
    await restartCorrupt(cluster, 'c1');
    const { page, faults } = await openPage(context);
    for (const name of ['c1', 'c2']) {
      await page.goto(signInLink([cluster.address(name)], token));
      await page
        .getByRole('alert')
        .getByText(/c1 is fenced, and will not lead: .* at offset/)
        .waitFor();
    }
    await page.getByRole('row', { name: /^c1 .*fenced.*CORRUPT/i }).waitFor();

    const outOfTouch = { error: failure('not_ready', 'it is not in touch with a leader') };
    await page.route(new RegExp(`(${cluster.address('c1')}/v1|/members/c1)/status`), (route) =>
      route.fulfill({ status: 503, json: outOfTouch }),
    );
    await page.getByRole('row', { name: /^c1 .* unavailable .*it is not in touch/ }).waitFor();
    assert.deepEqual(faults, []);
  });

  test('says that a node is fenced, and that output is forbidden, when the API says so', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const client = await cluster.client();
    const { id } = await client.submit({ command: ['true'] });
    await client.wait(id);
    const { page, faults } = await openPage(context);
    const fenced = { ...(await cluster.status('c1')), fenced: 'its log is damaged' };
    const forbidden = { error: failure('forbidden', 'only its owner may read it') };
    await page.route('**/v1/status', (route) => route.fulfill({ json: fenced }));
    await page.route('**/output?*', (route) => route.fulfill({ status: 403, json: forbidden }));

    await page.goto(signInLink(cluster.addresses, cluster.token));
    await page.getByRole('alert').getByText('c1 is fenced, and will not lead: its log is damaged').waitFor();
    await page.getByRole('link', { name: 'Jobs' }).click();
    await page.getByLabel('Queue').fill('other');
    await page.keyboard.press('Enter');
    await page.getByText('No job matches.').waitFor();
    await page.getByLabel('Go to job').fill(id);
    await page.keyboard.press('Enter');
    await page.getByText('Your token does not allow this: only its owner may read it.').waitFor();
    await page.getByText('Job done').waitFor();
    assert.deepEqual(faults, []);
  });
});
