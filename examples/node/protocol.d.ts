// The messages between ragstage and a pipeline, protocol 1: one JSON object a line on stdio (--command),
// or one to a POST (--url). Copy this file into your project.

export type Chunk =
  | string
  | {
      id?: string | number;
      doc_id?: string;
      text?: string;
      score?: number;
      /** Offsets into the document, in code points. */
      start?: number;
      end?: number;
      metadata?: Record<string, unknown>;
    };

export interface Search {
  query?: string;
  retrieved?: Chunk[];
  reranked?: Chunk[];
}

export interface Generated {
  answer: string;
  /** Ids of the chunks that the answer cites. */
  citations?: string[];
  model?: string;
}

export interface Trace extends Search, Partial<Generated> {
  searches?: Search[];
  context?: Chunk[];
}

/** Sent with every step. */
export interface Extras {
  history: { role: string; content: string }[];
  inputs: Record<string, unknown>;
}

type Step<Arguments, Result> = (request: Arguments & Extras) => Result | Promise<Result>;

/** Offer `retrieve` and any other stages, or `answer` alone. `C` is your own chunk type. */
export interface Pipeline<C extends Chunk = Chunk> {
  rewrite?: Step<{ question: string }, string>;
  retrieve?: Step<{ query: string; k: number }, C[]>;
  rerank?: Step<{ query: string; chunks: C[] }, C[]>;
  pack?: Step<{ chunks: C[] }, C[]>;
  generate?: Step<{ question: string; chunks: C[] }, string | Generated>;
  answer?: Step<{ question: string; context?: C[] }, string | Trace>;
}

/** The result of the first request, whose step is "describe". */
export interface Description {
  protocol: 1;
  steps: (keyof Pipeline)[];
  /** Whether `answer` uses a `context` that it is given, in place of retrieving. */
  accepts_context?: boolean;
  /** Whether a request may be sent before the last is answered. The default is false on stdio, true on HTTP. */
  concurrent?: boolean;
}

export interface Request {
  protocol: 1;
  id: number;
  step: "describe" | keyof Pipeline;
}

export type Reply = { id: number; result: unknown } | { id: number; error: string };
