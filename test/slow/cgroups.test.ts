// The example unit under a real systemd, in a guest. Needs qemu-system-x86, linux-image-amd64 and busybox-static.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { builtExecutable, projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { bootGuest, guestPatienceMs } from '../support/guest.js';
import { suite } from '../support/suite.js';

const mebibyte = 2 ** 20;
const tree = '/sys/fs/cgroup/system.slice/xce-worker.service';

const setUp = `
printf '#!/bin/sh\\nexec ${process.execPath} ${builtExecutable()} "$@"\\n' > /usr/local/bin/xce; chmod +x /usr/local/bin/xce
export PATH=/usr/local/bin:$PATH XCE_TOKEN=a-secret-that-is-long-enough XCE_CONTROLLERS=127.0.0.1:7401
mkdir -p /etc/xce /srv/jobs; cd /srv/jobs
printf 'NAME=w1\\nCONTROLLERS=127.0.0.1:7401\\nXCE_TOKEN=%s\\n' $XCE_TOKEN > /etc/xce/worker.env
sed 's/--token-file.*//' ${projectRoot}examples/systemd/xce-worker.service > /etc/systemd/system/xce-worker.service
xce controller --data /var/lib/xce --worker-grace 1h > /srv/controller.log &
systemctl daemon-reload; systemctl start xce-worker`;

suite('cgroup v2', (test) => {
  test(
    "the kernel holds each job's memory, CPUs and processes, through restarts of the service and of the keeper",
    async (context) => {
      const run = await bootGuest(context);
      const until = (text: string) => eventually(text, () => run(text).then(() => true), guestPatienceMs);
      // A command gives up on a controller that is silent for 3 s, which an emulated one can be.
      const insist = (text: string) => eventually(text, () => run(text), guestPatienceMs);
      const submit = async (flags: string, text: string) =>
        (await insist(`xce submit -q --key ${randomUUID()} ${flags} -- sh -c '${text}' 2>/dev/null`)).trim();
      const ended = async (id: string) => JSON.parse(await insist(`xce wait --json ${id} 2>/dev/null || :`));
      const containment = async () =>
        JSON.parse(await insist('xce workers list --json 2>/dev/null')).workers[0].containment;
      await run(setUp);
      assert.equal(await eventually('the worker', containment, guestPatienceMs), 'cgroup');

      // No sample could see this: the file is in no process's memory, and its writer has left the job's session.
      const greedy = await submit('--memory 50M', 'setsid head -c 200M /dev/zero > /dev/shm/full & sleep 600');
      const killed = await ended(greedy);
      assert.deepEqual([killed.reason, killed.signal], ['memory-limit', 'SIGKILL']);
      assert.ok(Math.abs(killed.usage.maxRssBytes - 50 * mebibyte) < 2 * mebibyte, `${killed.usage.maxRssBytes}`);
      const { state, usage } = await ended(
        await submit('--memory 200M', 'dd if=/dev/zero of=/dev/null bs=30M count=1'),
      );
      assert.ok(
        state === 'done' && usage.maxRssBytes > 30 * mebibyte && usage.maxRssBytes < 45 * mebibyte && usage.cpuMs > 0,
      );

      const confined = await submit('--cpus 1', 'taskset -c 0,1 nproc');
      await ended(confined);
      assert.equal(await insist(`xce logs ${confined} 2>/dev/null`), '1\n');

      const unmarked = '(setsid prlimit --locks=unlimited: sleep 601 &)';
      const lasting = await submit(
        '--memory 100M',
        `${unmarked}; touch begun; until [ -e go ]; do sleep 0.1; done; exit 7`,
      );
      await until('[ -e begun ]');
      const before = await run('systemctl show -p MainPID xce-worker');
      await run('systemctl restart xce-worker');
      await ended(await submit('', 'true'));
      assert.notEqual(await run('systemctl show -p MainPID xce-worker'), before);
      assert.equal(await containment(), 'cgroup');
      assert.equal(await run(`cat ${tree}/job-${lasting}.1/memory.max`), `${100 * mebibyte}\n`);
      const sleepers = async () =>
        Number(await run(`cat /proc/[0-9]*/cmdline 2>&- | tr '\\0' ' ' | grep -c 'sleep 60[1] ' || :`));
      assert.equal(
        await run(
          `for pid in $(cat ${tree}/job-${lasting}.1/cgroup.procs); do grep -ac '^sleep.601' /proc/$pid/cmdline 2>&-; done | grep -c 1`,
        ),
        '1\n',
      );
      await run('touch go');
      assert.equal((await ended(lasting)).exitCode, 7);
      assert.equal(await sleepers(), 0);

      const orphaned = await submit('', `${unmarked}; touch again; sleep 600`);
      await until('[ -e again ]');
      await run('kill -9 $(cat /var/lib/xce-worker/keeper.lock)');
      assert.equal((await ended(orphaned)).reason, 'worker-lost');
      assert.equal(await sleepers(), 0);
      assert.equal(await run(`cd ${tree}; ls -d job-* xce-* 2>/dev/null; cd /srv/jobs`), 'xce-daemons\n');

      await run("sed -i '/^Delegate/d' /etc/systemd/system/xce-worker.service; systemctl stop xce-worker");
      await until(`! grep -qs 'populated 1' ${tree}/cgroup.events`);
      await run('systemctl daemon-reload; systemctl start xce-worker');
      await eventually(
        'a worker that leaves its cgroup alone',
        async () => (await containment()) === 'process-tree',
        guestPatienceMs,
      );
    },
    { timeoutMs: 850_000 },
  );
});
