import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { Cluster } from './data/cluster.js';
import { useSignIn } from './data/sign-in.js';
import { Banners } from './parts/banners.js';
import { Empty } from './parts/basics.js';
import { useRoute, useTitle, type Route } from './route.js';
import { ChartsView } from './views/charts.js';
import { ClusterView } from './views/cluster.js';
import { JobView } from './views/job.js';
import { JobsView } from './views/jobs.js';
import { QueuesView } from './views/queues.js';
import { SignIn } from './views/sign-in.js';
import { UsageView } from './views/usage.js';
import { WorkerView } from './views/worker.js';
import { WorkersView } from './views/workers.js';

const sections = {
  cluster: 'Cluster',
  jobs: 'Jobs',
  workers: 'Workers',
  queues: 'Queues',
  usage: 'Usage',
  charts: 'Charts',
};

function NoSuchPage(): JSX.Element {
  useTitle('No such page');
  return <Empty>There is no such page.</Empty>;
}

function View({ cluster, route: { section, item, query } }: { cluster: Cluster; route: Route }): JSX.Element {
  const shared = { cluster, query };
  switch (section) {
    case 'cluster':
      return <ClusterView cluster={cluster} />;
    case 'jobs':
      return item ? <JobView key={item} id={item} {...shared} /> : <JobsView {...shared} />;
    case 'workers':
      return item ? <WorkerView key={item} name={item} cluster={cluster} /> : <WorkersView {...shared} />;
    case 'queues':
      return <QueuesView cluster={cluster} />;
    case 'usage':
      return <UsageView {...shared} />;
    case 'charts':
      return <ChartsView chart={item} {...shared} />;
    default:
      return <NoSuchPage />;
  }
}

function Dashboard({ token, signOut }: { token: string; signOut: (reason?: string) => void }): JSX.Element {
  const cluster = useMemo(() => new Cluster(token, signOut), []);
  const [, setRevision] = useState(0);
  useEffect(() => cluster.watch(() => setRevision((revision) => revision + 1)), []);
  const route = useRoute();
  const { led, caller } = cluster;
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
        <div class="muted standing">
          <span role="status">{led && `${led.leader} leads in term ${led.term}`}</span>
          <span>{caller && (caller.owner === caller.role ? caller.owner : `${caller.owner} (${caller.role})`)}</span>
        </div>
        <button onClick={() => signOut()}>Sign out</button>
      </header>
      <main>
        <Banners cluster={cluster} />
        <View cluster={cluster} route={route} />
      </main>
    </>
  );
}

export function App(): JSX.Element | null {
  const { token, refusal, isAskingTabs, signIn, signOut } = useSignIn();
  if (token) return <Dashboard key={token} token={token} signOut={signOut} />;
  return isAskingTabs ? null : <SignIn refusal={refusal} signIn={signIn} />;
}
