import { PbfReader } from "pbf";

/**
 * Long lists are read as protobuf. It spares the API server most of its work, and lets us skip what we do not
 * need. Each message names the fields that objects.ts reads, by their numbers in Kubernetes' generated.proto,
 * and decodes to the shape of client-node's type for it.
 */
export type Message = Readonly<Record<number, readonly [name: string, read: Read]>>;

/** `before` is the field's value so far, for a repeated field. */
type Read = (reader: PbfReader, before: unknown) => unknown;
type Fields = Record<string, unknown>;

function decode(message: Message, reader: PbfReader, end: number): Fields {
  const readField = (number: number, fields: Fields): void => {
    const field = message[number];
    if (field) fields[field[0]] = field[1](reader, fields[field[0]]);
  };
  return reader.readFields(readField, {}, end);
}

const text: Read = (reader) => reader.readString();
const integer: Read = (reader) => reader.readVarint();
const flag: Read = (reader) => reader.readBoolean();

const nested =
  (message: Message) =>
  (reader: PbfReader): Fields =>
    decode(message, reader, reader.readVarint() + reader.pos);

function repeated(message: Message): Read {
  const read = nested(message);
  return (reader, before = []) => {
    (before as Fields[]).push(read(reader));
    return before;
  };
}

const entry = nested({ 1: ["key", text], 2: ["value", text] });
const map: Read = (reader, before = {}) => {
  const { key, value } = entry(reader);
  (before as Fields)[String(key)] = value;
  return before;
};

const instant = nested({ 1: ["seconds", integer] });
const time: Read = (reader) => new Date(Number(instant(reader).seconds ?? 0) * 1000);

const metadata = nested({
  1: ["name", text],
  3: ["namespace", text],
  5: ["uid", text],
  6: ["resourceVersion", text],
  8: ["creationTimestamp", time],
  9: ["deletionTimestamp", time],
  11: ["labels", map],
  12: ["annotations", map],
  13: [
    "ownerReferences",
    repeated({
      1: ["kind", text],
      3: ["name", text],
      4: ["uid", text],
      5: ["apiVersion", text],
      6: ["controller", flag],
    }),
  ],
});

const containers = repeated({
  6: ["ports", repeated({ 1: ["name", text], 3: ["containerPort", integer], 4: ["protocol", text] })],
  24: ["restartPolicy", text],
});

const podSpec = nested({
  2: ["containers", containers],
  11: ["hostNetwork", flag],
  20: ["initContainers", containers],
});
const podStatus = nested({
  1: ["phase", text],
  2: ["conditions", repeated({ 1: ["type", text], 2: ["status", text] })],
  6: ["podIP", text],
});

const deploymentSpec = nested({
  1: ["replicas", integer],
  2: ["selector", nested({ 1: ["matchLabels", map] })],
  3: ["template", nested({ 1: ["metadata", nested({ 11: ["labels", map] })], 2: ["spec", podSpec] })],
});

export const METADATA: Message = { 1: ["metadata", metadata] };
export const POD: Message = { ...METADATA, 2: ["spec", podSpec], 3: ["status", podStatus] };
export const DEPLOYMENT: Message = { ...METADATA, 2: ["spec", deploymentSpec] };

export const PROTOBUF = "application/vnd.kubernetes.protobuf";
const MAGIC = "k8s\0";

const unwrap = (message: Message, bytes: Buffer): Fields =>
  decode({ 2: ["raw", nested(message)] }, new PbfReader(bytes.subarray(MAGIC.length)), bytes.length - MAGIC.length)
    .raw as Fields;

const listMetadata = nested({ 2: ["resourceVersion", text], 3: ["continue", text] });

/** Each item is decoded only when it is reached, so that a page is never in memory twice. */
export function decodeList(item: Message, bytes: Buffer): unknown {
  const encoded: Uint8Array[] = [];
  const list = unwrap(
    { 1: ["metadata", listMetadata], 2: ["items", (reader) => encoded.push(reader.readBytes())] },
    bytes,
  );
  function* items(): Generator<Fields> {
    for (const one of encoded) yield decode(item, new PbfReader(one), one.length);
  }
  return { metadata: list.metadata, items: items() };
}

/** The message of a Status, which is how the API server tells an error. */
export const decodeCause = (bytes: Buffer): string => String(unwrap({ 3: ["message", text] }, bytes).message);
