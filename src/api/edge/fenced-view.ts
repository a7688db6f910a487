// What a fenced controller shows for a token that it cannot check. Anyone can make up such a token, so this is public.
import { statusSchema, type Status } from '../../protocol/status.js';

/** A field that is not listed here is blanked, so a new one is hidden until someone decides otherwise. */
const shownFields: readonly string[] = ['id', 'role', 'fenced', 'recovery'] satisfies (keyof Status)[];
const explanation = 'this controller cannot check the token, so it shows only its name, role, fence and verdicts';

function blank(value: unknown): unknown {
  if (Array.isArray(value)) return [];
  if (typeof value === 'number') return 0;
  if (typeof value === 'string') return '';
  if (typeof value === 'boolean') return false;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([field, inner]) => [field, blank(inner)]));
}

/** Has the shape of any other status, so that the same programs can read it. */
export function fencedStatus(status: Status): Status {
  const fields = Object.entries(statusSchema.shape).map(([field, schema]) => {
    const value = status[field as keyof Status];
    if (shownFields.includes(field)) return [field, value];
    return [field, schema.safeParse(null).success ? null : blank(value)];
  });
  return { ...(Object.fromEntries(fields) as Status), warnings: [explanation] };
}

export const fencedMetrics = `# HELP xce_ready 1 while requests sent here can be served
# TYPE xce_ready gauge
xce_ready 0

# HELP xce_fenced 1 while this controller is fenced
# TYPE xce_fenced gauge
xce_fenced 1
`;
