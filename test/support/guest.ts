// A qemu guest with Debian's kernel, systemd and cgroup v2. It sees this machine's files read-only, and has no network.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { eventually } from './eventually.js';
import { Sandbox } from './process-cluster.js';
import type { TestContext } from './suite.js';

/** The guest is emulated, since nested KVM cannot be relied on, and so takes many times as long for everything. */
export const guestPatienceMs = 600_000;

/** The masked unit would empty /tmp, where the project may be. */
const bootOptions = 'console=ttyS0 panic=-1 quiet systemd.mask=systemd-tmpfiles-setup.service';

const shellUnit = `[Service]
ExecStart=/bin/sh -c 'exec <>/dev/ttyS1 >&0 2>&0; stty raw -echo; echo ready; cat | sh | cat'`;

const initOf = (modules: string[]) => `#!/busybox sh
${modules.map((module) => `/busybox insmod /${module}`).join('\n')}
/busybox mkdir /host /memory /new
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
/busybox mount -t tmpfs tmpfs /memory
/busybox mkdir /memory/upper /memory/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/memory/upper,workdir=/memory/work overlay /new
: > /new/etc/fstab
/busybox rm -rf /new/.dockerenv /new/etc/systemd/system/*.wants
/busybox cp /shell.service /new/etc/systemd/system/
exec /busybox switch_root /new /lib/systemd/systemd --unit=shell.service
`;

function makeInitramfs(folder: string, version: string) {
  const wanted = ['virtio_pci', '9pnet_virtio', '9p', 'overlay'];
  const plan = execFileSync('/sbin/modprobe', ['-S', version, '--show-depends', '-a', ...wanted], { encoding: 'utf8' });
  const modules = [...new Set(plan.match(/\/\S+\.ko\S*/g))];
  mkdirSync(`${folder}/root`);
  for (const file of ['/bin/busybox', ...modules]) copyFileSync(file, `${folder}/root/${basename(file)}`);
  writeFileSync(`${folder}/root/init`, initOf(modules.map((module) => basename(module))), { mode: 0o755 });
  writeFileSync(`${folder}/root/shell.service`, shellUnit);
  execFileSync('sh', ['-c', 'find . | /bin/busybox cpio -o -H newc > ../initramfs 2>/dev/null'], {
    cwd: `${folder}/root`,
  });
  return `${folder}/initramfs`;
}

/** Returns a function that runs shell text in the guest, as root, and gives what it printed. */
export async function bootGuest(context: TestContext) {
  const sandbox = new Sandbox(context);
  const kernel = readdirSync('/boot').findLast((file) => file.startsWith('vmlinuz-'));
  assert.ok(kernel, "this test boots Debian's kernel: install linux-image-amd64");
  const console = `${sandbox.folder}/console`;
  const qemu = sandbox.spawn([
    ...'qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nodefaults -display none -no-reboot'.split(' '),
    ...['-kernel', `/boot/${kernel}`, '-initrd', makeInitramfs(sandbox.folder, kernel.replace('vmlinuz-', ''))],
    ...['-append', bootOptions, '-serial', `file:${console}`, '-serial', 'stdio'],
    ...['-virtfs', 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap'],
  ]);
  const answer = (pattern: RegExp) =>
    eventually(
      `the guest to print ${pattern}`,
      () => pattern.exec(qemu.stdout) ?? (qemu.code !== undefined && []),
      guestPatienceMs,
    ).then((match) => (match.length > 0 ? match : assert.fail(qemu.stderr + readFileSync(console, 'utf8'))));
  await answer(/ready/);
  return async (text: string) => {
    qemu.stdout = '';
    qemu.child.stdin.write(`{ ${text}\n} </dev/null 2>&1; echo "<exit $?>"\n`);
    const [, output, code] = await answer(/^([^]*)<exit (\d+)>\n/);
    assert.equal(code, '0', `${text}: ${output}`);
    return output!;
  };
}
