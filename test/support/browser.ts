import { execFileSync } from 'node:child_process';
import { chromium, firefox, type BrowserContextOptions, type Locator, type Page } from 'playwright-core';
import { eventually } from './eventually.js';
import type { TestContext } from './suite.js';
import { temporaryFolder } from './temporary.js';

export const desktop = { width: 1280, height: 900 };
export const phone = { width: 390, height: 844 };

const onPath = (program: string) => execFileSync('which', [program], { encoding: 'utf8' }).trim();

/**
 * Debian's own builds, with all that would call home turned off. Firefox is driven through WebDriver BiDi, which is why
 * playwright-core is pinned: 1.66 sends a command that Firefox ESR does not know.
 */
const launchers = {
  Chromium: (downloadsPath: string) =>
    chromium.launch({
      downloadsPath,
      executablePath: onPath('chromium'),
      args: ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-proxy-server'],
    }),
  Firefox: (downloadsPath: string) =>
    firefox.launch({
      downloadsPath,
      channel: 'moz-firefox',
      executablePath: onPath('firefox-esr'),
      env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: '1' },
      firefoxUserPrefs: {
        'app.normandy.enabled': false,
        'app.update.enabled': false,
        'browser.download.dir': downloadsPath,
        'browser.download.folderList': 2,
        'browser.region.network.url': '',
        'browser.topsites.contile.enabled': false,
        'dom.push.connection.enabled': false,
        'extensions.systemAddon.update.enabled': false,
        'network.captive-portal-service.enabled': false,
        'network.dns.disabled': true,
        'network.proxy.type': 0,
        'services.settings.server': 'data:,#remote-settings-dummy/v1',
        'toolkit.telemetry.enabled': false,
      },
    }),
};

export type BrowserName = keyof typeof launchers;

/** A page, with every uncaught error and every breach of its security policy. */
export async function openPage(
  context: TestContext,
  { browser: name = 'Chromium', ...options }: BrowserContextOptions & { browser?: BrowserName } = {},
) {
  const downloads = temporaryFolder(context);
  const browser = await launchers[name](downloads);
  context.defer(() => browser.close());
  const tabs = await browser.newContext({ viewport: desktop, ...options });
  tabs.setDefaultTimeout(60_000);
  const faults: string[] = [];
  tabs.on('weberror', (thrown) => {
    const { message } = thrown.error();
    // Firefox reports a request to a dead controller this way.
    if (!message.includes('CORS request did not succeed')) faults.push(message);
  });
  await tabs.exposeFunction('reportFault', (fault: string) => faults.push(fault));
  await tabs.addInitScript(
    `addEventListener('securitypolicyviolation', (event) => reportFault(event.violatedDirective + ' ' + event.blockedURI))`,
  );
  return { page: await tabs.newPage(), faults, downloads };
}

/** The row of a table that has this name in its first cell. */
export function rowOf(page: Page, name: string) {
  return page.locator('tbody tr').filter({ has: page.locator('th').getByText(name, { exact: true }) });
}

/** Waits until the visible text, with each run of white space made one space, matches. A failure gives the text. */
export function reads(element: Locator, pattern: RegExp) {
  return eventually(`${pattern}`, async () => {
    const text = (await element.allInnerTexts()).join(' ').replace(/\s+/g, ' ').trim();
    return pattern.exec(text) ?? Promise.reject(new Error(`it reads: ${text.slice(0, 2000)}`));
  });
}
