export const roles = ['admin', 'user', 'viewer', 'worker'] as const;

export type Role = (typeof roles)[number];

/** Whom the cluster secret stands for. No token can have this owner. */
export const secretOwner = 'admin';

const privileges: Record<Role, number> = { worker: 0, viewer: 1, user: 2, admin: 3 };

/** Each of viewer, user and admin may do what the one before may. A worker may call no operation. */
export function suffices(role: Role, needed: Exclude<Role, 'worker'>): boolean {
  return privileges[role] >= privileges[needed];
}
