// Usage: node ci-gate.mjs BUILD-ID CHECK…   Runs each check, a shell command, on the cluster; exits with 1 if any fails.
// A CI runner that restarts with the same BUILD-ID finds its jobs again, and runs nothing twice.
import { connect, XceError } from 'xce';

const [build, ...checks] = process.argv.slice(2);
if (checks.length === 0) {
  console.error('usage: node ci-gate.mjs BUILD-ID CHECK...');
  process.exit(2);
}

async function passes(xce, check, index) {
  const spec = { name: `ci ${build}`, command: ['sh', '-c', check], cwd: process.cwd(), timeLimitMs: 30 * 60_000 };
  const { id } = await xce.submit(spec, { key: `ci/${build}/${index}` });
  const job = await xce.wait(id);
  if (job.state === 'done') {
    console.log(`passed: ${check}`);
    return true;
  }
  const output = [];
  for await (const bytes of xce.logs(id)) output.push(bytes);
  console.log(`FAILED: ${check} (job ${id}, ${job.reason})\n${Buffer.concat(output)}`);
  return false;
}

let xce;
try {
  xce = await connect(); // From XCE_CONTROLLERS and XCE_TOKEN.
  const verdicts = await Promise.all(checks.map((check, index) => passes(xce, check, index)));
  process.exitCode = verdicts.every(Boolean) ? 0 : 1;
} catch (error) {
  if (!(error instanceof XceError)) throw error;
  console.error(`the gate could not run: ${error.message}`);
  process.exitCode = 125;
} finally {
  await xce?.close();
}
