// What the dashboard tells an operator about the controllers. Needs chromium.
import assert from 'node:assert/strict';
import type { Page } from 'playwright-core';
import { signInLink } from '../../src/cli/dev/layout.js';
import { failure } from '../../src/protocol/errors.js';
import { damageLog, restartCorrupt } from '../edge/corrupt-member.js';
import { openPage, reads, rowOf } from '../support/browser.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { releasedExecutable } from '../support/released.js';
import { slowLinkTo } from '../support/slow-link.js';
import { suite } from '../support/suite.js';

const bannersOf = (page: Page) => page.getByRole('alert');
const membersOf = (page: Page) => page.getByRole('region', { name: 'Members' });

suite('the dashboard, on members', (test) => {
  test('a damaged member needs nothing once healed, and with no majority shows its fence and the next step', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const client = await cluster.client();
    const { token } = await client.createToken({ owner: 'ops', role: 'admin' });
    await cluster.converged();
    const { page, faults } = await openPage(context);
    await page.goto(signInLink([cluster.address('c2')], token));
    await reads(membersOf(page), /3 of 3 voters in step\. The cluster can take 1 more failure\./);

    await cluster.terminate('c3');
    damageLog(cluster, 'c3');
    cluster.start('c3');
    await reads(rowOf(page, 'c3'), /voter .* healed It was damaged, healed at .*, and needs nothing$/);
    await reads(membersOf(page), /can take 1 more failure/);
    await reads(bannersOf(page), /^$/);
    assert.equal(await page.locator('.bad').count(), 0);
    await page.getByText('It was damaged').click();
    await reads(rowOf(page, 'c3'), /It was fenced because the log is CORRUPT: .* Its old files are in \S+aside/);

    await cluster.converged();
    await cluster.kill('c3');
    await restartCorrupt(cluster, 'c1');
    const fence = /c1 is fenced, and will not lead: the log is CORRUPT: .* at offset .* xce wal repair DIR on c1/;
    await reads(bannersOf(page), fence);
    await reads(bannersOf(page), /No quorum\. 1 of 3 voters can serve, and it takes 2\..* Bring back c3\./);
    await reads(rowOf(page, 'c1'), /voter fenced .*CORRUPT/);

    const outOfTouch = { error: failure('not_ready', 'it is not in touch with a leader') };
    const statusOfC1 = new RegExp(`(${cluster.address('c1')}/v1|/members/c1)/status`);
    await page.route(statusOfC1, (route) => route.fulfill({ status: 503, json: outOfTouch }));
    await reads(rowOf(page, 'c1'), /unavailable .*it is not in touch/);
    await page.unroute(statusOfC1);

    await page.goto(signInLink([cluster.address('c1')], token));
    await reads(bannersOf(page), fence);
    assert.doesNotMatch(await page.innerText('body'), /No quorum|unreachable/);
    assert.deepEqual(faults, []);
  });

  test('it follows members as they join and leave, tells a learner from a voter, and works through a tunnel', async (context) => {
    const cluster = await ProcessCluster.start(context, { workers: 0 });
    const client = await cluster.client();
    const { page, faults } = await openPage(context);
    await page.goto(signInLink([cluster.address('c1')], cluster.token));
    await reads(membersOf(page), /3 of 3 voters/);

    cluster.startAs('c4', cluster.joinCommandLine('c4', 'c1'));
    await eventually('c4 to answer', () => cluster.status('c4'));
    const newcomer = await page.context().newPage();
    await newcomer.goto(signInLink([cluster.address('c4')], cluster.token));
    await reads(bannersOf(newcomer), /^c4 waits to join\..* xce cluster add c4=HOST:PORT\.$/);

    await client.addMember('c4', cluster.address('c4'));
    await reads(rowOf(page, 'c4'), /voter follower/);
    await eventually('c4 to lead', () => client.transferLeadership('c4'));
    await client.removeMember('c1');
    for (const tab of [page, newcomer]) {
      await reads(tab.getByRole('rowheader'), /^c2 c3 c4$/);
      await reads(tab.getByRole('status'), new RegExp(`^${await cluster.leader(['c2', 'c3', 'c4'])} leads`));
      await reads(membersOf(tab), /^(?!.*unreachable).*3 of 3 voters in step/);
    }
    await newcomer.close();
    await cluster.kill('c1');

    // Over so slow a link it would take minutes to catch up, so it stays a learner.
    await Promise.all(Array.from({ length: 20 }, () => client.submit({ script: '#'.repeat(60_000), hold: true })));
    const link = await slowLinkTo(context, cluster.address('c5'), 8000);
    cluster.startAs('c5', [...cluster.joinCommandLine('c5', 'c2'), '--advertise', link.address]);
    await eventually('c5 to answer', () => cluster.status('c5'));
    await client.addMember('c5', link.address);
    await cluster.kill('c5');
    await reads(rowOf(page, 'c5'), /learner unreachable .* It has no vote/);
    await reads(membersOf(page), /3 of 3 voters in step\. The cluster can take 1 more failure\./);
    assert.equal(await rowOf(page, 'c5').locator('.bad').count(), 0);

    const tunnel = await slowLinkTo(context, cluster.address('c2'), 1e8);
    await page.route(
      ({ host }) => host !== tunnel.address,
      (route) => route.abort(),
    );
    await page.goto(signInLink([tunnel.address], cluster.token));
    for (const name of ['c2', 'c3', 'c4']) await reads(rowOf(page, name), /voter (leader|follower) .* sound$/);
    await cluster.kill('c3');
    await reads(rowOf(page, 'c3'), /voter unreachable/);
    await reads(membersOf(page), /2 of 3 voters in step\. The cluster can take no more failures\./);
    assert.notEqual(await rowOf(page, 'c3').locator('.bad').count(), 0);
    // The policy names only the members that there were when the page was loaded.
    assert.deepEqual(
      faults.filter((fault) => !/^connect-src \S+\/v1\/status$/.test(fault)),
      [],
    );
  });

  test("under another host name, the commit rate is the log's, and the commit chart counts requests", async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const client = await cluster.client();
    const { id } = await client.submit({ command: ['sleep', '0.1'], array: { range: '1-30000' } });
    const { page, faults } = await openPage(context);
    await page.goto(signInLink([cluster.address('c1').replace('127.0.0.1', 'localhost')], cluster.token));

    // No request is made meanwhile: these are the entries of tasks.
    const rate = page.getByRole('region', { name: 'Commit rate' }).locator('strong');
    const seen = new Set<number>();
    await eventually('three rates', async () => {
      const value = parseFloat((await rate.innerText()).replace(',', ''));
      assert.ok(value >= 0);
      return value > 0 && seen.add(value).size === 3;
    });
    const heights = [...(await page.locator('.plot .series-0[d]').first().getAttribute('d'))!.matchAll(/ (-?[\d.]+)/g)];
    assert.ok(heights.length >= 3 && heights.every(([, y]) => Number(y) >= 0 && Number(y) <= 100), `${heights}`);
    await reads(page.getByRole('rowheader'), /^c1$/);
    await client.cancel(id);
    await reads(rate, /^0 \/s$/);

    const { resolutions } = await client.call('telemetry', {});
    await page.getByRole('link', { name: 'Charts' }).click();
    await page.getByRole('link', { name: 'commit' }).click();
    await page.getByText('Each request, such as a submit').waitFor();
    await reads(
      page.getByRole('region', { name: 'Now' }),
      new RegExp(`0 pending ${resolutions.ack} committed 0 failed$`),
    );
    assert.equal(await page.locator('[data-state="committed"] .count').textContent(), `${resolutions.ack}`);
    assert.equal(await page.locator('.transition .count').count(), 5);
    assert.deepEqual(faults, []);
  });

  test('during an upgrade it shows what a leader of release 1.0.0 answers', async (context) => {
    const old = { executable: releasedExecutable() };
    const cluster = await ProcessCluster.start(context, { size: 2, launchers: { c1: old, w1: old } });
    await cluster.lead('c1');
    const client = await cluster.client();
    const { id } = await client.submit({ command: ['sh', '-c', 'echo old; exec sleep 600'], cpus: 3 });
    const { page, faults } = await openPage(context);
    await page.goto(signInLink([cluster.address('c2')], cluster.token));
    await reads(membersOf(page), /2 of 2 voters in step/);
    for (const [view, text] of [
      ['jobs', /1 sh running default admin w1/],
      [`jobs/${id}`, /CPUs 3 requested .* Output .* old/],
      ['workers', /w1 active 3 of 4/],
      ['queues', /default .* 1 running, 0 pending/],
    ] as const) {
      await page.goto(`http://${cluster.address('c2')}/#/${view}`);
      await reads(page.getByRole('main'), text);
    }
    assert.deepEqual(faults, []);
  });
});
