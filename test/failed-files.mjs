/** A reporter for node:test that writes the path of each file in which a test fails. */
export default async function* failedFiles(events) {
  for await (const { type, data } of events) if (type === "test:fail") yield `${data.file}\n`;
}
