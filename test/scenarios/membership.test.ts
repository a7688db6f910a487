import assert from 'node:assert/strict';
import { addressOf, SimCluster } from '../sim/cluster.js';
import { suite } from '../support/suite.js';

const job = { command: ['true'] };
const member = (name: string) => ({ name, address: addressOf(name) });
const votersOf = (cluster: SimCluster) => cluster.leader().status.members.flatMap(({ id, voter }) => (voter ? id : []));

function join(cluster: SimCluster, name: string) {
  const node = cluster.addNode(name, { join: addressOf('c1') });
  node.start();
  return node;
}

suite('membership', (test) => {
  test('a cluster grows from 1 to 5 and shrinks to 3, its leader included', () => {
    const cluster = SimCluster.formed({ size: 1, workers: 1 });
    const first = cluster.leader();
    const names = ['c2', 'c3', 'c4', 'c5'];
    for (const name of names) join(cluster, name);
    assert.throws(() => cluster.do('addMember', member('c2')), /c1 runs with neither --join nor several --peers/);
    first.settings = { ...first.settings, join: addressOf('c2') };
    first.restart();
    for (const name of names) {
      cluster.submit();
      cluster.do('addMember', member(name));
    }
    cluster.settle();
    assert.equal(votersOf(cluster).length, 5);
    for (const name of ['c1', 'c3']) cluster.do('removeMember', { name });
    const { term } = cluster.leader().status;
    cluster.advance(10_000);
    assert.deepEqual([votersOf(cluster), cluster.leader().status.term], [['c2', 'c4', 'c5'], term]);
    assert.match(first.status.warnings.join(), /has been removed/);
    first.kill();
    assert.equal(cluster.finished(cluster.submit()).id, '5');
  });

  test('an unreachable member is refused, and one that falls silent as a learner costs no quorum', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    assert.match(cluster.reply(a.call('addMember', member('c9'))).error?.message ?? '', /does not answer/);
    const newcomer = join(cluster, 'c4');
    cluster.do('addMember', member('c4'));
    newcomer.powerOff();
    cluster.advance(3000);
    a.kill();
    assert.ok(cluster.submit());
    assert.deepEqual([votersOf(cluster).length, b.status.members.length], [3, 4]);
  });

  test('of two changes at once, one waits for the other', () => {
    const cluster = SimCluster.formed({ size: 5 });
    const [a, b, c] = cluster.roles();
    const [first, second] = [b, c].map(({ name }) => a.call('removeMember', { name }, { key: name }));
    assert.equal(second!.error?.code, 'not_ready');
    assert.equal(cluster.reply(first!).value.members.length, 4);
    assert.equal(cluster.do('removeMember', { name: b.name }, { key: b.name }).members.length, 4);
  });

  test('whichever step of a change the leader dies at, each term has one leader and the change is made once', () => {
    for (let steps = 0; steps < 60; steps++) {
      const cluster = SimCluster.formed({ seed: steps });
      const a = cluster.leader();
      const leaders = new Map<number, string>();
      cluster.onStep = ({ status: { role, term, id } }) => {
        if (role === 'leader') assert.equal(leaders.get(term) ?? id, id);
        if (role === 'leader') leaders.set(term, id);
      };
      join(cluster, 'c4');
      const { lastLsn } = a.status;
      const add = cluster.client.call('addMember', member('c4'));
      cluster.until('the change', () => a.status.lastLsn > lastLsn + (steps % 2));
      const limit = cluster.time.steps + (steps >> 1);
      cluster.until('that step', () => cluster.time.steps >= limit);
      a.kill();
      assert.ok(cluster.reply(add).value);
      cluster.settle();
      assert.deepEqual(votersOf(cluster), ['c1', 'c2', 'c3', 'c4']);
    }
  });

  test('a learner that a dying leader had just listed is brought up by the next', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    const newcomer = join(cluster, 'c4');
    a.call('addMember', member('c4'));
    cluster.until('the entry on both followers', () => [b, c].every(({ status }) => status.members.length === 4));
    a.pause();
    cluster.settle([b, c, newcomer], 5000);
  });

  test('a transfer leaves no request in doubt', () => {
    const cluster = SimCluster.formed();
    const [a, , c] = cluster.roles();
    const before = a.call('submit', job);
    const transfer = a.call('transferLeadership', { name: c.name });
    const during = a.call('submit', job);
    assert.deepEqual(cluster.reply(transfer, 50).value, { leader: c.name });
    assert.deepEqual([before.value.id, during.error?.outcome], ['1', 'rejected']);
  });

  test('a transfer to a frozen member gives up within an election timeout, and disturbs nothing when it wakes', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    const { term } = a.status;
    b.pause();
    const transfer = a.call('transferLeadership', { name: b.name });
    assert.ok(cluster.reply(a.call('submit', job), 620).value);
    assert.match(cluster.reply(transfer, 200).error?.message ?? '', /did not take over/);
    b.resume();
    cluster.settle();
    assert.equal(b.status.term, term);
  });

  test('a leader that is told to stop hands over first', () => {
    const cluster = SimCluster.formed();
    const [a, b, c] = cluster.roles();
    const submit = a.call('submit', job);
    a.stop();
    cluster.until('its end', () => !a.isUp, 50);
    assert.deepEqual([submit.value.id, [b, c].some(({ status }) => status.role === 'leader')], ['1', true]);
  });

  test('a member that comes back at another address is followed there', () => {
    const cluster = SimCluster.formed();
    const [a, b] = cluster.roles();
    b.settings = { ...b.settings, address: `${b.name}:9` };
    b.restart();
    cluster.settle();
    assert.equal(a.status.members.find(({ id }) => id === b.name)?.address, `${b.name}:9`);
  });
});
