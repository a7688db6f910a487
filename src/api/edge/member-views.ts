import type { FastifyInstance } from 'fastify';
import { failure } from '../../protocol/errors.js';
import { suffices } from '../../protocol/roles.js';
import type { EdgeContext } from './context.js';
import { sendFailure } from './failures.js';
import { Forwarder, type RelayedOutput } from './forwarder.js';
import { noBody } from './http-body.js';

/** Less than the dashboard waits, so that it can tell a frozen member from a frozen go-between. */
const deadlineMs = 2000;

/** Asks any member for its own view, under the caller's token, for a caller who can reach only this controller. */
export function serveMemberViews(app: FastifyInstance, { clock, tls }: EdgeContext): void {
  const forwarder = new Forwarder(clock, tls);
  app.addHook('onClose', () => forwarder.close());
  for (const view of ['status', 'telemetry']) {
    app.get<{ Params: { name: string } }>(`/v1/members/:name/${view}`, async (request, reply) => {
      const { caller, backend, interrupt } = request.authenticated;
      const { name } = request.params;
      if (!suffices(caller.role, 'viewer'))
        return sendFailure(reply, failure('forbidden', `${view} needs the role viewer`));
      const member = backend.controller.status().members.find(({ id }) => id === name);
      if (!member) return sendFailure(reply, failure('not_found', `there is no member ${name}`));

      const { authorization } = request.headers;
      const forward = { method: 'GET', url: `/v1/${view}`, authorization, key: undefined, body: noBody };
      const answer = await forwarder.send(member.address, forward, deadlineMs, interrupt.signal);
      if (answer.ok) return reply.send((answer.value.output as RelayedOutput).parse());
      const isSilent = answer.error.code === 'no_leader' || answer.error.code === 'leader_unreachable';
      const silence = failure('leader_unreachable', `${name} did not answer at ${member.address}`);
      return sendFailure(reply, isSilent ? silence : answer.error);
    });
  }
}
