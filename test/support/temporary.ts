import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestContext } from './suite.js';

export function temporaryFolder(context: TestContext) {
  const folder = mkdtempSync(join(tmpdir(), 'xce-test-'));
  context.defer(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}
