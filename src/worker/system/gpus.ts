// The GPUs that a worker offers.
import { execFileSync } from 'node:child_process';
import { messageOf } from '../../protocol/errors.js';

const queryTimeoutMs = 60_000;
/** Words of a product's name that do not tell one type from another. */
const brands = /\b(nvidia|geforce|tesla|quadro|generation)\b/g;

/** A number of GPUs, with their type if it is known, or `auto` for those that `nvidia-smi` lists. */
export type GpuOffer = { readonly count: number; readonly type?: string } | 'auto';

export interface Gpus {
  /** How CUDA_VISIBLE_DEVICES names each. */
  readonly names: readonly string[];
  readonly types?: string[];
}

function visibleNames(): string[] | undefined {
  return process.env.CUDA_VISIBLE_DEVICES?.split(/[,\s]+/).filter((name) => name !== '');
}

/** `NVIDIA A100-SXM4-80GB` is an `a100`, and `NVIDIA GeForce RTX 4070 Ti` an `rtx4070ti`. */
export function typeOfProduct(product: string): string {
  const model = product.toLowerCase().replace(brands, '').trim();
  const [, dataCentre] = /^([a-z]{1,2}\d+[a-z]?)\b/.exec(model) ?? [];
  return dataCentre ?? (model.replace(/[^a-z\d]/g, '') || 'gpu');
}

function query(): { index: string; uuid: string; product: string }[] {
  try {
    const args = ['--query-gpu=index,uuid,name', '--format=csv,noheader'];
    const text = execFileSync('nvidia-smi', args, { encoding: 'utf8', timeout: queryTimeoutMs, stdio: 'pipe' });
    const rows = [...text.matchAll(/^(\d+), (GPU-[\w-]+), (.+)$/gm)];
    if (rows.length === 0) throw new Error(`it lists none: ${text.trim()}`);
    return rows.map(([, index = '', uuid = '', product = '']) => ({ index, uuid, product }));
  } catch (error) {
    // It explains a failure on stdout.
    const { stdout } = error as { stdout?: string | null };
    const reason = stdout?.trim() || messageOf(error);
    throw new Error(`--gpus auto could not ask nvidia-smi for the GPUs; give their number instead: ${reason}`);
  }
}

/** `nvidia-smi` numbers GPUs by their bus and CUDA by their speed, so those of mixed products go by their UUIDs. */
function detect(): Gpus {
  const all = query();
  const offered =
    visibleNames()?.map((name) => {
      const found = all.find(({ index, uuid }) => index === name || (name.startsWith('GPU-') && uuid.startsWith(name)));
      if (!found) throw new Error(`CUDA_VISIBLE_DEVICES names ${name}, which nvidia-smi does not list`);
      return found;
    }) ?? all;
  const isMixed = new Set(all.map(({ product }) => product)).size > 1;
  return {
    names: offered.map(({ index, uuid }) => (isMixed ? uuid : index)),
    types: offered.map(({ product }) => typeOfProduct(product)),
  };
}

/** Throws if the worker was given fewer than it is to offer. */
export function findGpus(offer: GpuOffer): Gpus {
  if (offer === 'auto') return detect();
  const { count, type } = offer;
  const names = visibleNames() ?? Array.from({ length: count }, (_, index) => String(index));
  if (names.length < count) {
    const given = `CUDA_VISIBLE_DEVICES=${names.join()}`;
    throw new Error(`a worker cannot offer ${count} GPUs with ${given}; unset it, or lower --gpus`);
  }
  return { names: names.slice(0, count), types: type === undefined ? undefined : new Array<string>(count).fill(type) };
}
