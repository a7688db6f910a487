export interface Random {
  /** Uniform in [0, 1). */
  fraction(): number;
  /** A globally unique name, for incarnations and clusters. */
  id(): string;
}
