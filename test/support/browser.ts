import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import type { TestContext } from './suite.js';

/** A page in the `chromium` on PATH, with every uncaught error and every breach of its security policy. */
export async function openPage(context: TestContext) {
  const browser = await chromium.launch({
    executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
    args: ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-proxy-server'],
  });
  context.defer(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.message));
  await page.exposeFunction('reportFault', (fault: string) => faults.push(fault));
  await page.addInitScript(
    `addEventListener('securitypolicyviolation', (event) => reportFault(event.violatedDirective + ' ' + event.blockedURI))`,
  );
  return { page, faults };
}
