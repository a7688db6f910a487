interface Logged {
  lsn: number;
  term: number;
  kind: string;
  payload: string;
}

export interface Identity {
  worker: string;
  incarnation: string;
}

/** The fields of entries that the checkers read. */
export interface Fields {
  type: string;
  key?: string;
  id?: string;
  attempt?: number;
  worker?: string;
  incarnation?: string;
  assignments?: (Identity & { id: string; attempt: number; others?: Identity[] })[];
  preemptions?: object[];
  jobs?: number[];
  receipts?: string[];
  members?: { name: string }[];
}

/** The one committed history, as the first node to commit each entry had it. */
export class History {
  readonly entries: (Logged & { fields: Fields })[] = [];
  readonly listeners: ((fields: Fields, lsn: number) => void)[] = [];

  get lastLsn() {
    return this.entries.length;
  }

  /** False if another entry has committed at that LSN. */
  record(entry: Logged) {
    const known = this.entries[entry.lsn - 1];
    if (known) return known.term === entry.term && known.kind === entry.kind && known.payload === entry.payload;
    const fields = JSON.parse(entry.payload) as Fields;
    this.entries.push({ ...entry, fields });
    for (const listener of this.listeners) listener(fields, entry.lsn);
    return entry.lsn === this.lastLsn;
  }

  hasPurged(id: string) {
    return this.entries.some(({ fields }) => fields.type === 'purge' && fields.jobs!.includes(parseInt(id)));
  }
}
