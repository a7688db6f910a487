import applyPump from '../../visualizations/applyPump.svg';
import commit from '../../visualizations/commit.svg';
import controller from '../../visualizations/controller.svg';
import job from '../../visualizations/job.svg';
import link from '../../visualizations/link.svg';
import role from '../../visualizations/role.svg';
import scheduler from '../../visualizations/scheduler.svg';
import standby from '../../visualizations/standby.svg';
import supervision from '../../visualizations/supervision.svg';
import workerSession from '../../visualizations/workerSession.svg';

/** The charts that a controller runs, by id, and the tree of their actors. */
export const diagrams = new Map(
  Object.entries({ role, controller, standby, link, applyPump, scheduler, workerSession, commit, job, supervision }),
);
