import { Duplex } from 'node:stream';
import { connect, createServer } from 'node:tls';

function joinedStreams(): [Duplex, Duplex] {
  const writingTo = (other: () => Duplex): Duplex =>
    new Duplex({
      read: () => undefined,
      write(bytes: Buffer, _encoding, done) {
        other().push(bytes);
        done();
      },
    });
  const near: Duplex = writingTo(() => far);
  const far: Duplex = writingTo(() => near);
  return [near, far];
}

/** Serves `cert` and dials it as `host`, in memory. Gives the error that a real dial would meet, if there is one. */
export async function trialHandshake(
  { cert, key, ca }: { readonly cert: string; readonly key: string; readonly ca: string },
  host: string,
): Promise<NodeJS.ErrnoException | undefined> {
  const [near, far] = joinedStreams();
  try {
    await new Promise<void>((resolve, reject) => {
      createServer({ cert, key }).on('tlsClientError', reject).emit('connection', far);
      connect({ socket: near, host, ca }, resolve).on('error', reject);
    });
    return undefined;
  } catch (error) {
    return error as NodeJS.ErrnoException;
  } finally {
    near.destroy();
    far.destroy();
  }
}
