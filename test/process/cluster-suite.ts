import { ProcessCluster, type ClusterOptions } from '../support/process-cluster.js';
import { suite, type TestContext } from '../support/suite.js';

type Test = (
  title: string,
  body: (cluster: ProcessCluster, context: TestContext) => unknown,
  limit?: { timeoutMs: number },
) => void;

/** Tests that share one cluster, which the first starts and the last ends. Each must leave it whole. */
export function clusterSuite(name: string, options: ClusterOptions, declare: (test: Test) => void) {
  const cleanups: (() => unknown)[] = [];
  let cluster: Promise<ProcessCluster> | undefined;
  let remaining = 0;
  suite(name, (test) =>
    declare((title, body, limit) => {
      if (title.includes(process.env.ONLY ?? '')) remaining++;
      test(
        title,
        async (context) => {
          context.defer(async () => {
            if (--remaining === 0) for (const cleanup of cleanups.reverse()) await cleanup();
          });
          cluster ??= ProcessCluster.start({ defer: (cleanup) => void cleanups.push(cleanup) }, options);
          await body(await cluster, context);
        },
        limit,
      );
    }),
  );
}
