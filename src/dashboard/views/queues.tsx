import type { JSX } from 'preact';
import type { Queue } from '../../protocol/queues.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { count } from '../format.js';
import { Badge, Card, Loaded, Table } from '../parts/basics.js';
import { withQuery } from '../route.js';

function QueueRow({ queue }: { queue: Queue }): JSX.Element {
  return (
    <tr>
      <th scope="row">
        <a href={withQuery('#/jobs', { queue: queue.name })}>{queue.name}</a>
      </th>
      <td>
        <Badge state={queue.closed ? 'closed' : 'open'} />
        {queue.paused && <Badge state="paused" />}
      </td>
      <td class="number">{queue.priority}</td>
      <td class="number">{count(queue.pending)}</td>
      <td class="number">{count(queue.running)}</td>
      <td class="number">{queue.maxRunning === null ? 'none' : count(queue.maxRunning)}</td>
    </tr>
  );
}

export function QueuesView({ cluster }: { cluster: Cluster }): JSX.Element {
  const polled = usePolled('queues', () => cluster.call<'listQueues'>('/queues'));
  return (
    <Card title="Queues">
      <Loaded from={polled}>
        {({ queues }) => (
          <Table columns={['Queue', 'State', '#Priority', '#Pending', '#Running', '#Limit']}>
            {queues.map((queue) => (
              <QueueRow key={queue.name} queue={queue} />
            ))}
          </Table>
        )}
      </Loaded>
    </Card>
  );
}
