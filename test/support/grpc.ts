import { once } from "node:events";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import type { Sandbox } from "../sandbox/sandbox.ts";

const json = { serialize: (value) => Buffer.from(JSON.stringify(value)), deserialize: (bytes) => JSON.parse(bytes) };
const CHAT = {
  path: "/Test/Chat",
  requestStream: true,
  responseStream: true,
  requestSerialize: json.serialize,
  requestDeserialize: json.deserialize,
  responseSerialize: json.serialize,
  responseDeserialize: json.deserialize,
};

/** A real gRPC server, which answers each word in capitals and ends with a trailer. */
export async function serveChat(sandbox: Sandbox, address: string) {
  const server = new grpc.Server();
  sandbox.own({ stop: () => server.forceShutdown() });
  const trailers = new grpc.Metadata();
  trailers.set("x-trailer", "done");
  server.addService(
    { CHAT },
    { CHAT: (chat) => chat.on("data", (word) => chat.write(word.toUpperCase())).on("end", () => chat.end(trailers)) },
  );
  await promisify(server.bindAsync).call(server, address, grpc.ServerCredentials.createInsecure());
}

export function openChat(sandbox: Sandbox, host: string) {
  const options = { "grpc.default_authority": host, "grpc.enable_http_proxy": 0 };
  const client = new grpc.Client(`ipv4:${new URL(sandbox.caddy.url).host}`, grpc.credentials.createInsecure(), options);
  sandbox.own({ stop: () => client.close() });
  const chat = client.makeBidiStreamRequest(CHAT.path, json.serialize, json.deserialize);
  return {
    async say(word: string) {
      chat.write(word);
      return (await once(chat, "data"))[0];
    },
    end: async () => (await once(chat.end(), "status"))[0],
  };
}
