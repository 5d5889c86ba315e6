// Send mono 16-bit little-endian PCM to the server, and print each final event as a line of JSON.
// The messages are described in docs/protocol.md. With `stream-sba serve` running:
//
//   npm install
//   sox speech.flac -t raw -e signed -b 16 -L -r 16000 -c 1 speech.raw
//   node client.mjs speech.raw 16000 [tcp://127.0.0.1:5870]

import { readFile } from "node:fs/promises";
import { decode, encode } from "@msgpack/msgpack";
import { Dealer } from "zeromq";

const STREAM = "node";
const ROW_BYTES = 2;
const CHUNK_ROWS = 1600;
const TIMEOUT_MS = 10_000;

async function main(file, rate, endpoint = "tcp://127.0.0.1:5870") {
  if (!file || !(rate > 0)) throw new Error("usage: node client.mjs FILE.raw RATE [FRAMES_ENDPOINT]");
  const pcm = await readFile(file);
  const rows = Math.ceil(pcm.length / ROW_BYTES); // Rounded up, so that half a sample is refused, not hidden.

  // ZeroMQ waits for an absent server for ever: in receive without a timeout, and at exit without `linger`.
  const socket = new Dealer({ receiveTimeout: TIMEOUT_MS, linger: 0 });
  socket.connect(endpoint);
  const send = (type, fields) => socket.send(encode({ type, stream: STREAM, ...fields }));

  // Events on this socket cannot be missed, as they can by a subscriber that joins late.
  await send("open", { version: 1, rate: Number(rate), channels: 1, dtype: "int16", events: true });

  let seq = 0;
  let closing = false;
  for (;;) {
    const [message] = await socket.receive().catch((error) => {
      throw error.code === "EAGAIN" ? new Error(`no answer from ${endpoint}`) : error;
    });
    const reply = decode(message);

    if (reply.type === "error") {
      throw new Error(`${reply.code}: ${reply.message}`);
    } else if (reply.type === "event") {
      const { stream, label, start, end, confidence, final } = reply;
      console.log(JSON.stringify({ stream, label, start, end, confidence, final }));
    } else if (reply.type === "closed") {
      // A server that is stopping sends `closed` too, so only the count shows that all was heard.
      if (reply.rows < rows) throw new Error(`the server closed the stream after ${reply.rows} of ${rows} samples`);
      return;
    } else if ((reply.type === "opened" || reply.type === "credit") && !closing) {
      // A file reads faster than it is recognized, so send only as far as the credit goes.
      const limit = Math.min(reply.upto, rows);
      while (seq < limit) {
        const next = Math.min(seq + CHUNK_ROWS, limit);
        await send("frames", { seq, data: pcm.subarray(seq * ROW_BYTES, next * ROW_BYTES) });
        seq = next;
      }
      closing = seq === rows;
      if (closing) await send("close");
    }
  }
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
