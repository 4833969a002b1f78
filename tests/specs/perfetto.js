// Usage: node perfetto.js ENGINE_BUNDLE TRACE
// Loads TRACE into Perfetto's trace processor, and prints what it holds as JSON.

const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [bundle, trace] = process.argv.slice(2);

const QUERY = `select json_object(
  'points', (select json_group_array(json_array(name, ts, value)) from (
    select name, ts, value from counter join track on track.id = track_id order by ts, counter.id)),
  'marks', (select json_group_array(name) from slice),
  'states', (select json_group_array(json_array(tid, state, time)) from (
    select tid, state, sum(iif(dur < 0, trace_bounds.end_ts - ts, dur)) as time
    from thread_state join thread using (utid), trace_bounds group by tid, state)),
  'waits', (select json_group_array(json_array(name, dur, extract_arg(arg_set_id, 'stack')))
    from slice where dur > 0),
  'processes', (select json_group_array(name) from process where name is not null),
  'errors', (select json_group_array(name) from stats where severity != 'info' and value > 0))`;

const varint = (n) => (n < 128 ? [n] : [n % 128 | 128, ...varint(Math.floor(n / 128))]);
const bytesField = (number, bytes) =>
  Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);

// The length-delimited field `number` of a protobuf message whose other fields are that or varints.
function field(message, number) {
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : (message[at++] & 127) + 128 * next());
  while (at < message.length) {
    const [tag, size] = [next(), next()];
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === number) return message.subarray(at, at + size);
    at += size;
  }
}

// The bundle expects to be a web worker, which fetches its WebAssembly synchronously.
class XMLHttpRequest {
  open(_, url) {
    this.response = fs.readFileSync(path.join(path.dirname(bundle), path.basename(url)));
  }
  send() {}
}
const worker = { XMLHttpRequest, TextDecoder, Uint8Array, performance, setTimeout };
Object.assign(worker, { self: worker, location: { href: "" }, WorkerGlobalScope: class {} });
worker.crypto = require("crypto").webcrypto;
worker.console = { log() {}, warn() {}, error: console.error };
vm.runInNewContext(fs.readFileSync(bundle, "utf8"), worker);

setTimeout(() => {
  let replies;
  const port = { postMessage: (reply) => replies.push(reply) };
  worker.onmessage({ data: port });
  let sequence = 0;
  // Sends one TraceProcessorRpc, and gives the answer.
  const call = (method, argument = Buffer.alloc(0)) => {
    replies = [];
    const header = Buffer.from([8, ++sequence, 16, method]);
    port.onmessage({ data: bytesField(1, Buffer.concat([header, argument])) });
    return field(Buffer.concat(replies), 1);
  };
  const [APPEND, FINALIZE, RUN_QUERY] = [1, 2, 3];
  const loadError = field(field(call(APPEND, bytesField(101, fs.readFileSync(trace))), 201), 2);
  if (loadError) throw new Error(loadError.toString());
  call(FINALIZE);
  const result = field(call(RUN_QUERY, bytesField(103, bytesField(1, Buffer.from(QUERY)))), 203);
  if (field(result, 2)) throw new Error(field(result, 2).toString());
  console.log(field(field(result, 3), 5).toString().replace(/\0$/, ""));
});
