import type { JSX } from 'preact';
import type { Worker } from '../../protocol/workers.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { count, moment } from '../format.js';
import { Badge, Card, Empty, Loaded, Table } from '../parts/basics.js';

function WorkerRow({ worker }: { worker: Worker }): JSX.Element {
  return (
    <tr>
      <th scope="row">{worker.name}</th>
      <td>
        <Badge state={worker.state} />
        {worker.draining && <Badge state="draining" />}
      </td>
      <td>
        <progress aria-hidden="true" value={worker.usedCpus} max={worker.cpus} /> {worker.usedCpus} of {worker.cpus}
      </td>
      <td class="number">{count(worker.running)}</td>
      <td class="number">{moment(worker.joinedAt)}</td>
    </tr>
  );
}

export function WorkersView({ cluster }: { cluster: Cluster }): JSX.Element {
  const polled = usePolled('workers', () => cluster.call<'listWorkers'>('/workers'));
  return (
    <Card title="Workers">
      <Loaded from={polled}>
        {({ workers }) =>
          workers.length === 0 ? (
            <Empty>No worker has joined, so jobs will wait. Start one with “xce worker”.</Empty>
          ) : (
            <Table columns={['Worker', 'State', 'CPUs reserved', '#Running', '#Joined']}>
              {workers.map((worker) => (
                <WorkerRow key={worker.name} worker={worker} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Card>
  );
}
