// What the dashboard tells people about their work, and lets them do. Needs chromium and firefox-esr.
import assert from 'node:assert/strict';
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { signInLink } from '../../src/cli/dev/layout.js';
import { openPage, phone, reads, rowOf } from '../support/browser.js';
import { startBusyCluster } from '../support/busy-cluster.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { smallDisk } from '../support/small-disk.js';
import { suite } from '../support/suite.js';

type Scene = Awaited<ReturnType<typeof startBusyCluster>>;

const card = (page: Page, name: string) => page.getByRole('region', { name, exact: true });
const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).click();
const follow = (page: Page, name: string) => page.getByRole('link', { name, exact: true }).first().click();
const open = (page: Page, view: string) => page.evaluate(`location.hash = '#/${view}'`);

async function signIn(page: Page, { cluster, tokens }: Scene, as: keyof Scene['tokens']) {
  await page.goto(signInLink(cluster.addresses, tokens[as]));
  await reads(page.getByRole('banner'), new RegExp(`leads in term .*${as}`));
}

async function filter(page: Page, label: string, text: string) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press('Enter');
}

async function findFailedTasks(page: Page, { ids }: Scene) {
  await follow(page, 'Jobs');
  await reads(rowOf(page, ids.array), /align failed .*294 of 300 done, 6 failed/);
  await reads(rowOf(page, ids.killed), /failed SIGSEGV/);
  await reads(rowOf(page, ids.failed), /failed exit code 7/);
  await reads(rowOf(page, ids.stubborn), /cancelled being stopped/);
  await filter(page, 'Worker', 'w2');
  await reads(page.getByRole('rowheader'), new RegExp(`^(?!.*\\b${ids.licensed}\\b).*\\b${ids.gang}\\b`));
  await follow(page, 'Jobs');
  await rowOf(page, ids.licensed).waitFor();
  await filter(page, 'Name', 'align');
  await reads(page.getByRole('rowheader'), new RegExp(`^${ids.array}$`));

  await follow(page, ids.array);
  await eventually('the map', async () => (await page.locator('.task-map a').count()) === 300);
  assert.equal(await page.locator('.task-map .task-failed').count(), 6);
  await follow(page, '6 failed');
  await reads(card(page, 'Tasks').locator('tbody'), /^(\S+ failed exit code 3 sample-\d+0\.fastq w1 1 \D*[^_]*?){6}$/);
  await page.locator('.task-map .task-failed').nth(1).click();
  await reads(card(page, 'Details'), /Line sample-100\.fastq/);
  await reads(card(page, 'Output'), /truncated input$/);
  await follow(page, `array ${ids.array}`);
  await card(page, 'Tasks').waitFor();
}

async function followPipeline(page: Page, { ids }: Scene) {
  const stages = card(page, 'Pipeline').locator('a');
  await eventually('five stages', async () => (await stages.count()) === 5);
  const labels = await page.locator('.dependency text').allTextContents();
  assert.deepEqual(labels.sort(), ['', '', 'if it fails', 'in any case', 'task 7']);
  await stages.filter({ hasText: 'train' }).click();
  await reads(card(page, 'Details'), /Workers w[23], w[23] Gang 2 workers, 2 ranks on each Steps 1 started/);
  await reads(card(page, 'Resources'), /GPUs 2 × a100 on each worker/);
  assert.equal(await page.title(), `${ids.gang} train (running) · xce`);

  const terminal = page.locator('.terminal');
  await reads(terminal, /is low$/);
  assert.equal(
    await terminal.textContent(),
    'loading the data\nepoch 1: 300/300\nok loss 0.42\nwarning the rate is low\n',
  );
  const colourOf = `getComputedStyle([...document.querySelectorAll('.terminal span span')].find((run) => run.textContent === 'ok')).color`;
  assert.equal(await page.evaluate(colourOf), 'rgb(98, 199, 146)');
}

async function readOtherJobs(page: Page, { ids, admin }: Scene) {
  await open(page, `jobs/${ids.hungry}`);
  await reads(
    card(page, 'Resources'),
    /busy on average, of 2 requested .* Memory 2\d\d MiB at its peak, of 1 GiB requested/,
  );
  await reads(card(page, 'Output'), /Your token does not allow this/);
  await open(page, `jobs/${ids.held}`);
  await reads(page.locator('.banner'), new RegExp(`^Why it waits: xce release ${ids.held} lets it start$`));
  await open(page, `jobs/${ids.later}`);
  const beginAt = (await admin.getJob(ids.later)).beginAt!;
  const local = new Date(beginAt).toLocaleTimeString('en', { hourCycle: 'h23', timeZone: 'Asia/Kolkata' });
  await reads(page.locator('.banner'), new RegExp(`^Why it waits: it may begin at \\w+ \\d+, ${local}$`));
  await open(page, `jobs/${ids.stubborn}`);
  await reads(page.locator('.banner'), /^It is being stopped\..* w3\.$/);
}

async function seeWhoHoldsWhat(page: Page, { ids }: Scene) {
  await follow(page, 'Workers');
  await reads(card(page, 'Held now'), /15 of 32 .* 5 of 8 biology 8 CPUs, 64 GiB, 4 GPUs physics 7 CPUs, 1 GPU$/);
  await reads(rowOf(page, 'w1'), /^w1 nvme active 6 of 16 .* physics 6 CPUs/);
  await reads(rowOf(page, 'w3'), /draining .*a new driver\. The drain waits for 2 jobs\. \d+, \d+ .* 3 of 4 4 × a100/);
  await follow(page, 'w3');
  await reads(rowOf(page, ids.stubborn), /physics gpu 1 .* being stopped$/);

  await follow(page, 'Queues');
  await reads(card(page, 'gpu'), /Open to biology, physics Workers those with infiniband Each owner at most 6 GPUs/);
  await reads(card(page, 'gpu'), /4 h by default, at most 48 h Preempts spare .* biology 89% 8 64 GiB 4 of 6/);
  await reads(card(page, 'Pools'), /licence 2 of 5$/);
  await follow(page, 'Usage');
  await reads(rowOf(page, 'biology'), /% .* 301$/);
  assert.notEqual(await page.locator('.bars span').count(), 0);
  await open(page, 'charts/stop');
  await reads(card(page, 'Now'), /2 wanted 0 expiring .* 1 cancelling$/);
}

/** Leaves the cluster as it was. */
async function act(page: Page, scene: Scene) {
  const { ids, admin } = scene;
  const offers = async (view: string, loaded: RegExp, buttons: RegExp) => {
    await open(page, view);
    await reads(page.getByRole('main'), loaded);
    await reads(page.locator('.actions[role=group] button'), buttons);
  };
  for (const as of ['viewer', 'biology'] as const) {
    await signIn(page, scene, as);
    await offers(`jobs/${ids.licensed}`, /simulate running/, /^$/);
    await offers('workers', /w3/, /^$/);
    await offers('queues', /spare/, /^$/);
  }

  await signIn(page, scene, 'physics');
  await offers(`jobs/${ids.later}`, /nightly/, /^Hold Cancel job…$/);
  await press(page, 'Hold');
  await reads(page.locator('.title'), /pending held/);
  await press(page, 'Release');
  await reads(page.locator('.title'), /pending waits for its begin time/);
  await press(page, 'Cancel job…');
  await press(page, 'Cancel it');
  await reads(page.locator('.title'), /nightly cancelled by physics Retry$/);
  assert.equal(await page.evaluate('document.activeElement.ariaLabel'), `Actions on job ${ids.later}`);
  await press(page, 'Retry');
  await reads(page.locator('.title'), /pending/);

  await open(page, `jobs/${ids.licensed}`);
  const { attempt } = await admin.getJob(ids.licensed);
  await press(page, 'Requeue…');
  await press(page, 'Requeue it');
  await reads(card(page, 'Timeline'), new RegExp(`Attempt ${attempt} ended: .* Attempt ${attempt + 1} started`));

  await signIn(page, scene, 'admin');
  await open(page, 'workers/w1');
  await press(page, 'Drain…');
  await filter(page, 'Reason, for others to see', '<b>fan</b>');
  await reads(page.locator('.banner'), /Reason for the drain: <b>fan<\/b>\. The drain waits for 1 job\./);
  await press(page, 'Resume');
  await reads(page.locator('.title'), /w1 active/);
  await follow(page, 'Queues');
  await card(page, 'spare').getByRole('button', { name: 'Pause…' }).click();
  await press(page, 'Pause it');
  await reads(card(page, 'spare'), /paused Resume/);
  await press(page, 'Resume');
  await eventually('the queue to resume', async () => (await admin.listQueues()).queues.every(({ paused }) => !paused));
}

/** How far the page is wider than the screen, its smallest text in pixels, and its narrowest bar of the log. */
const measures = `({
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  scrollY,
  text: Math.min(...[...document.querySelectorAll('main *')]
    .filter((element) => element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim()))
    .map((element) => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1))),
  bar: Math.min(999, ...[...document.querySelectorAll('.positions svg')].map((bar) => bar.getBoundingClientRect().width)),
})`;

async function readOnPhone(page: Page, { ids }: Scene) {
  await page.setViewportSize(phone);
  const views = {
    cluster: '.positions',
    jobs: '.meter',
    [`jobs/${ids.array}`]: '.task-map',
    [`jobs/${ids.gang}`]: '.terminal',
    workers: '.totals',
    'workers/w3': '.banner',
    queues: '.queue',
    usage: '.bars',
    'charts/role': '.lit',
    'charts/job': '.count',
  };
  for (const [view, part] of Object.entries(views)) {
    await open(page, view);
    await page.locator(part).first().waitFor();
    const seen = await page.evaluate<Record<'overflow' | 'scrollY' | 'text' | 'bar', number>>(measures);
    assert.ok(
      seen.overflow <= 0 && seen.scrollY === 0 && seen.text >= 9 && seen.bar > 200,
      `${view}: ${JSON.stringify(seen)}`,
    );
  }
}

suite('the dashboard, on work', (test) => {
  for (const browser of ['Chromium', 'Firefox'] as const) {
    test(
      `in ${browser} a user finds out what happened, an operator who holds what, and each may do her part`,
      async (context) => {
        const [scene, { page, faults }] = await Promise.all([
          startBusyCluster(context, 1),
          openPage(context, { browser, timezoneId: 'Asia/Kolkata' }),
        ]);
        await signIn(page, scene, 'biology');
        for (const flow of [findFailedTasks, followPipeline, readOtherJobs, seeWhoHoldsWhat, act, readOnPhone])
          await flow(page, scene);
        assert.deepEqual(faults, []);
      },
      { timeoutMs: 400_000 },
    );

    test(`in ${browser} output keeps the reader's place and selection, and can be downloaded whole`, async (context) => {
      const cluster = await ProcessCluster.start(context, { size: 1 });
      const client = await cluster.client();
      const source = join(cluster.folder, 'source');
      const lines = (from: number, to: number) =>
        Array.from({ length: to - from + 1 }, (_, index) => `line ${from + index} \x1b[32mé\x1b[0m\n`).join('');
      writeFileSync(source, lines(1, 6000));
      const { id } = await client.submit({ command: ['tail', '-n', '+1', '-s', '0.1', '-f', source] });
      const { page, faults, downloads } = await openPage(context, { browser });
      await page.goto(signInLink(cluster.addresses, cluster.token));
      await page.getByText('leads in term').waitFor();
      await open(page, `jobs/${id}`);
      const pre = `document.querySelector('.terminal')`;
      const shows = (last: number) =>
        eventually(`line ${last}`, () => page.evaluate(`${pre}?.lastChild.textContent === 'line ${last} é\\n'`));
      const isAtEnd = () => page.evaluate(`${pre}.scrollHeight - ${pre}.scrollTop - ${pre}.clientHeight < 8`);
      async function print(from: number, to: number) {
        appendFileSync(source, lines(from, to));
        await shows(to);
      }
      await shows(6000);
      await page.getByText('Only the end is shown here').waitFor();
      await print(6001, 6100);
      assert.ok(await isAtEnd());

      await page.evaluate(`${pre}.scrollTop = 20000; window.row = ${pre}.children[1100]`);
      const place = () =>
        page.evaluate(`row.isConnected && row.getBoundingClientRect().top - ${pre}.getBoundingClientRect().top`);
      const before = await place();
      await print(6101, 6300);
      assert.equal(await place(), before);

      await page.evaluate(`${pre}.scrollTop = 1e9; getSelection().selectAllChildren(${pre}.lastChild)`);
      await print(6301, 6500);
      assert.equal((await page.evaluate<string>('String(getSelection())')).trim(), 'line 6300 é');

      await press(page, 'Download');
      const saved = () => readdirSync(downloads).map((file) => readFileSync(join(downloads, file), 'utf8'));
      await eventually('the whole log', () => saved().includes(lines(1, 6500)));
      assert.deepEqual(faults, []);
    });
  }

  test('it says why a worker is out, and that another is silent', async (context) => {
    const cluster = await ProcessCluster.prepare(context, {
      size: 1,
      workers: 2,
      controllerFlags: ['--worker-grace', '10m'],
    });
    const disk = await smallDisk(cluster, cluster.dataDir('w1'));
    cluster.launchers.w1 = disk.launcher;
    await cluster.startAll();
    disk.fill();
    await (await cluster.client()).submit({ command: ['true'], array: { range: '1-8' } });
    const { page, faults } = await openPage(context);
    await page.goto(signInLink(cluster.addresses, cluster.token));
    await follow(page, 'Workers');
    await reads(rowOf(page, 'w1'), /^w1 out It cannot launch jobs: .*no space/i);
    await cluster.kill('w2');
    await reads(rowOf(page, 'w2'), /^w2 silent The leader does not hear it/);
    await reads(card(page, 'Held now'), /CPUs, 0 free/);
    assert.deepEqual(faults, []);
  });
});
