/** A response as `Send` gives it, from a whole text or from lines that arrive over time. */
export function response(statusCode: number, content: string | AsyncIterable<string> = "", headers = {}) {
  const parts = typeof content === "string" ? [content] : content;
  const body = {
    text: async () => String(content),
    async *[Symbol.asyncIterator]() {
      for await (const part of parts) yield Buffer.from(part);
    },
  };
  return { statusCode, headers, body };
}

export const json = (statusCode: number, value: unknown) => response(statusCode, JSON.stringify(value));
