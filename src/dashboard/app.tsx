import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { Cluster } from './data/cluster.js';
import { useSignIn } from './data/sign-in.js';
import { Banners } from './parts/banners.js';
import { Empty } from './parts/basics.js';
import { useRoute, type Route } from './route.js';
import { ChartsView } from './views/charts.js';
import { ClusterView } from './views/cluster.js';
import { JobView } from './views/job.js';
import { JobsView } from './views/jobs.js';
import { QueuesView } from './views/queues.js';
import { SignIn } from './views/sign-in.js';
import { WorkersView } from './views/workers.js';

const sections = { cluster: 'Cluster', charts: 'Charts', jobs: 'Jobs', workers: 'Workers', queues: 'Queues' };

function View({ cluster, route: { section, item, query } }: { cluster: Cluster; route: Route }): JSX.Element {
  switch (section) {
    case 'cluster':
      return <ClusterView cluster={cluster} />;
    case 'charts':
      return <ChartsView cluster={cluster} chart={item} query={query} />;
    case 'jobs':
      return item ? <JobView key={item} cluster={cluster} id={item} /> : <JobsView cluster={cluster} query={query} />;
    case 'workers':
      return <WorkersView cluster={cluster} />;
    case 'queues':
      return <QueuesView cluster={cluster} />;
    default:
      return <Empty>There is no such page.</Empty>;
  }
}

function Dashboard({ token, signOut }: { token: string; signOut: (reason?: string) => void }): JSX.Element {
  const cluster = useMemo(() => new Cluster(token, signOut), [token]);
  const [, setRevision] = useState(0);
  useEffect(() => cluster.watch(() => setRevision((revision) => revision + 1)), [cluster]);
  const route = useRoute();
  const { leader } = cluster;
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="/dashboard/icon.svg" alt="" />
          xce
        </span>
        <nav aria-label="Sections">
          {Object.entries(sections).map(([section, title]) => (
            <a href={`#/${section}`} aria-current={section === route.section ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <span class="muted" role="status">
          {leader && `${leader.status.id} leads in term ${leader.status.term}`}
        </span>
        <button onClick={() => signOut()}>Sign out</button>
      </header>
      <main>
        <Banners cluster={cluster} />
        <View cluster={cluster} route={route} />
      </main>
    </>
  );
}

export function App(): JSX.Element {
  const { token, refusal, signIn, signOut } = useSignIn();
  return token ? <Dashboard token={token} signOut={signOut} /> : <SignIn refusal={refusal} signIn={signIn} />;
}
