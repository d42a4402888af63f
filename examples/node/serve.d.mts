import type { Chunk, Pipeline } from "./protocol.js";

/** Answers ragstage's requests on stdio. `acceptsContext` says that `answer` uses a context that it is given. */
export function serve<C extends Chunk>(pipeline: Pipeline<C>, options?: { acceptsContext?: boolean }): void;
