import { z } from 'zod';
import { timeSchema } from './fields.js';
import { roles } from './roles.js';

export const roleSchema = z.enum(roles);

export const tokenSchema = z.object({ id: z.string(), owner: z.string(), role: roleSchema, createdAt: timeSchema });

export type Token = z.infer<typeof tokenSchema>;
