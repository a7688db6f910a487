// Needs chromium, firefox-esr and openssl.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { signInLink } from '../../src/cli/dev/layout.js';
import { openPage, reads, rowOf } from '../support/browser.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

const markup = '<img src=x onerror=alert(1)>';
const tlsFlags = ['--tls-cert', 'node.crt', '--tls-key', 'node.key'];

/** Makes one certificate for all controllers, which is also their CA, and returns it. */
function certify({ folder, env }: ProcessCluster) {
  const key = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout node.key';
  const request = `req -x509 ${key} -subj /CN=node -addext subjectAltName=IP:127.0.0.1 -out node.crt`;
  execFileSync('openssl', request.split(' '), { cwd: folder, stdio: 'pipe' });
  env.XCE_TLS_CA = join(folder, 'node.crt');
  return readFileSync(env.XCE_TLS_CA, 'utf8');
}

suite('the dashboard', (test) => {
  for (const [browser, scheme] of [
    ['Chromium', 'http'],
    ['Chromium', 'https'],
    ['Firefox', 'https'],
  ] as const) {
    test(`in ${browser} over ${scheme}, follows a job through the death of the leader that served it, and says when quorum and cluster are gone`, async (context) => {
      const cluster = await ProcessCluster.prepare(context);
      const ca = scheme === 'https' ? certify(cluster) : undefined;
      for (const name of cluster.controllers)
        cluster.startAs(name, [...cluster.commandLine(name), ...(ca ? tlsFlags : [])]);
      cluster.start('w1');
      const client = await eventually('a controller', () => cluster.client({ ca }));
      const leaderOtherThan = (dead?: string) =>
        eventually('a leader', async () => {
          const { leader, ready } = await client.status();
          return ready && leader !== dead && leader;
        });
      const { page, faults } = await openPage(context, { browser, ignoreHTTPSErrors: true });
      const first = await leaderOtherThan();
      const output = page.getByRole('region', { name: 'Output' });

      await page.goto(`${scheme}://${cluster.address(first)}/#token=${cluster.token}`);
      for (const name of cluster.controllers) await reads(rowOf(page, name), /voter (leader|follower) .* sound$/);
      assert.equal(await page.evaluate('location.href'), `${scheme}://${cluster.address(first)}/`);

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
      await reads(page.getByRole('status'), new RegExp(`^(${survivors.join('|')}) leads in term`));
      const ticks = (await output.innerText()).split('tick').length;
      await output.getByText('tick '.repeat(ticks + 5)).waitFor();

      await page.getByRole('button', { name: 'Cancel job' }).press('Enter');
      assert.equal((await client.getJob(id)).state, 'running');
      await page.getByRole('button', { name: 'Cancel it' }).press('Enter');
      await reads(page.locator('.timeline'), /1 started .* Job cancelled by admin .* Attempt 1 ended: SIGTERM/);

      await page.getByRole('link', { name: 'Charts' }).click();
      await page.locator('.lit[data-state="leader.writable"]').waitFor();
      assert.equal(await page.locator('.lit').count(), 1);
      await page.getByRole('link', { name: 'Cluster' }).click();
      await reads(rowOf(page, first), /unreachable/);

      cluster.freeze(await leaderOtherThan(first));
      await page.getByRole('alert').getByText('No quorum.').waitFor();
      await page.getByRole('link', { name: 'Jobs' }).click();
      await page.getByRole('link', { name: markup }).waitFor();
      await cluster.kill(...survivors);
      await page.getByRole('alert').getByText('The cluster is unreachable.').waitFor();
      assert.deepEqual(faults, []);
    });
  }

  test('explains a wrong or cut-short token, shares a good one with new tabs, and drops it from all', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const client = await cluster.client();
    const { token } = await client.createToken({ owner: 'ops', role: 'viewer' });
    const { id } = await client.submit({ command: ['true'] });
    const { page, faults } = await openPage(context);
    await page.goto(`http://${cluster.address('c1')}/#/jobs`);
    await page.getByLabel('Token').waitFor();
    // Typing goes to whatever has the focus.
    for (const [wrong, reason] of [
      [token.slice(0, -5), /the token is not this cluster's/],
      [`${token.slice(0, 20)}…`, /it may have been cut short/],
      ['wrong', /the token is not this cluster's/],
    ] as const) {
      await page.keyboard.insertText(wrong);
      await page.keyboard.press('Enter');
      await reads(page.getByRole('alert'), reason);
    }
    await page.keyboard.insertText(token);
    await page.keyboard.press('Enter');

    const link = page.getByRole('link', { name: id, exact: true });
    const [tab] = await Promise.all([page.context().waitForEvent('page'), link.click({ button: 'middle' })]);
    await tab.getByRole('heading', { name: 'true' }).waitFor();
    await eventually('its title', async () => (await tab.title()) === `${id} true (pending) · xce`);
    assert.equal(await page.title(), 'Jobs · xce');
    await page.getByRole('button', { name: 'Sign out' }).click();
    await tab.getByLabel('Token').waitFor();
    assert.deepEqual(faults, []);
  });

  test('pages and filters jobs, goes back to the same boxes and place, and shows the end of a long output', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const client = await cluster.client();
    const submit = (name: string) => client.submit({ name, command: ['true'], hold: true });
    await client.submit({ name: 'loud', command: ['seq', '500000'] });
    await Promise.all(Array.from({ length: 119 }, () => submit('many')));
    await submit('newest');
    const { page, faults } = await openPage(context);
    const range = (newest: number, oldest: number) =>
      Array.from({ length: newest - oldest + 1 }, (_, index) => newest - index);
    const shows = (ids: number[]) => reads(page.locator('tbody th'), new RegExp(`^${ids.join(' ')}$`));
    async function filter(label: string, text: string) {
      await page.getByLabel(label).fill(text);
      await page.keyboard.press('Enter');
      await eventually('the filter', async () => (await page.title()).includes(text));
    }
    await page.goto(signInLink(cluster.addresses, cluster.token));
    await page.getByRole('link', { name: 'Jobs' }).click();
    await shows(range(121, 72));

    await filter('Queue', 'default');
    await filter('Owner', 'nobody');
    await page.getByText('No job matches.').waitFor();
    await page.goBack();
    await page.goBack();
    await eventually('no filter', async () => (await page.title()) === 'Jobs · xce');
    for (const label of ['Queue', 'Owner']) assert.equal(await page.getByLabel(label).inputValue(), '');

    await filter('Name', 'many');
    await shows(range(120, 71));
    for (const [button, newest, oldest] of [
      ['Older', 70, 21],
      ['Newer', 120, 71],
      ['Newer', 120, 71],
      ['Older', 70, 21],
      ['Older', 20, 2],
      ['Newer', 70, 21],
      ['Newer', 120, 71],
    ] as const) {
      await page.getByRole('button', { name: button }).click({ force: true });
      await shows(range(newest, oldest));
    }
    await submit('many');
    await shows([122, ...range(120, 72)]);

    const link = page.getByRole('link', { name: '80', exact: true });
    await link.scrollIntoViewIfNeeded();
    const top = await page.evaluate<number>('scrollY');
    assert.ok(top > 500);
    await link.click();
    await page.getByRole('heading', { name: 'many' }).waitFor();
    await page.goBack();
    await eventually('the same place', async () => (await page.evaluate('scrollY')) === top);

    await page.getByLabel('Go to job').fill('1');
    await page.keyboard.press('Enter');
    const output = page.locator('.terminal');
    await eventually('the end', async () => (await output.textContent())!.endsWith('499999\n500000\n'));
    assert.equal((await output.textContent())!.trimEnd().split('\n').length, 5000);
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
});
