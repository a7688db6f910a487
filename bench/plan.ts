export interface Options {
  readonly measures: readonly string[];
  /** Undefined leaves it to each measure. */
  readonly rounds?: number;
  readonly quick: boolean;
  readonly peers: boolean;
  /** A folder for the controllers' CPU profiles. */
  readonly profile?: string;
  readonly save: boolean;
}

export interface Plan extends Options {
  /** The folder of a fresh build. */
  readonly bundle: string;
  /** A temporary folder for every system's data. */
  readonly scratch: string;
}
