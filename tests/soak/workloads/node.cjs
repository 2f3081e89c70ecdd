// Goes through V8's compilers, collector and trap handler, and the libraries that Node.js bundles.
/* global Buffer, WebAssembly, console */
const crypto = require("node:crypto");
const zlib = require("node:zlib");
const { Worker } = require("node:worker_threads");

const rows = Array.from({ length: 200000 }, (_, id) => ({ id, name: `row ${(id * 7919) % 10007}` }));
const text = JSON.stringify(rows.sort((a, b) => a.name.length - b.name.length));
console.log(JSON.parse(text).length, text.match(/row 9\d+7/g).length, (3n ** 50000n) % 1000003n);
for (const name of ["md5", "sha1", "sha256", "sha512", "sha3-256"]) {
  console.log(crypto.createHash(name).update(text).digest("hex"));
}
for (const name of ["aes-256-gcm", "chacha20-poly1305"]) {
  const cipher = crypto.createCipheriv(name, Buffer.alloc(32, 1), Buffer.alloc(12, 2), { authTagLength: 16 });
  cipher.update(text);
  cipher.final();
  console.log(cipher.getAuthTag().toString("base64"));
}
console.log(zlib.gunzipSync(zlib.gzipSync(text)).length, zlib.brotliCompressSync(text.slice(0, 50000)).length);
console.log(new Intl.DateTimeFormat("de", { dateStyle: "full", timeZone: "UTC" }).format(0));

const recurse = () => recurse() + 1;
// One page of memory, and a function that loads from its argument.
const wasm = "0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b";
const { f: load } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(wasm, "hex"))).exports;
for (const fail of [recurse, () => load(1 << 20)]) {
  try {
    fail();
  } catch (error) {
    console.log(error.message);
  }
}
new Worker("require('node:worker_threads').parentPort.postMessage(6 * 7)", { eval: true }).on("message", console.log);
