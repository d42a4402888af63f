// @ts-check
// Answers ragstage's requests on stdio. Copy this file into your project.
import { createInterface } from "node:readline";

/**
 * @param {import("./protocol.js").Pipeline<any>} pipeline
 * @param {{acceptsContext?: boolean}} [options]
 */
export function serve(pipeline, { acceptsContext = false } = {}) {
  const description = { protocol: 1, steps: Object.keys(pipeline), accepts_context: acceptsContext, concurrent: true };
  /** @type {Record<string, (request: any) => unknown>} */
  const steps = { ...pipeline, describe: () => description };

  createInterface({ input: process.stdin }).on("line", async (line) => {
    /** @type {import("./protocol.js").Request} */
    const request = JSON.parse(line);
    /** @type {import("./protocol.js").Reply} */
    let reply;
    try {
      reply = { id: request.id, result: (await steps[request.step](request)) ?? null };
    } catch (error) {
      reply = { id: request.id, error: String(error) };
    }
    process.stdout.write(JSON.stringify(reply) + "\n");
  });
}
