import { z } from 'zod';
import { timeSchema } from './fields.js';

export const roleSchema = z.enum(['admin', 'user', 'viewer', 'worker']);

/** Whom the cluster secret stands for. No token can have this owner. */
export const secretOwner = 'admin';

export const tokenSchema = z.object({ id: z.string(), owner: z.string(), role: roleSchema, createdAt: timeSchema });

export type Role = z.infer<typeof roleSchema>;
export type Token = z.infer<typeof tokenSchema>;

const privileges: Record<Role, number> = { worker: 0, viewer: 1, user: 2, admin: 3 };

/** Each of viewer, user and admin may do what the one before may. A worker may call no operation. */
export function suffices(role: Role, needed: Exclude<Role, 'worker'>): boolean {
  return privileges[role] >= privileges[needed];
}
