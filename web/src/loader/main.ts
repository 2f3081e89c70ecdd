// The only script that index.html holds as text. It unpacks what `build/packedPage.ts` packed, and starts the page's own.

import { XzReadableStream } from "xz-decompress";
import { joinStreams } from "./wasmStreams.ts";

function fromBase64(encoded: string): ReadableStream<Uint8Array> {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ReadableStream({
    start(stream) {
      stream.enqueue(bytes);
      stream.close();
    },
  });
}

async function start(): Promise<void> {
  const holder = document.getElementById("packed") as HTMLElement;
  holder.remove();
  const { sizes, xz } = JSON.parse(holder.textContent) as { sizes: [string, number][]; xz: string };
  const all = await new Response(new XzReadableStream(fromBase64(xz))).arrayBuffer();

  const packedFiles: Record<string, Uint8Array> = {};
  let offset = 0;
  for (const [name, size] of sizes) {
    const bytes = new Uint8Array(all, offset, size);
    packedFiles[name] = name.endsWith(".wasm") ? joinStreams(bytes) : bytes;
    offset += size;
  }
  Object.assign(globalThis, { packedFiles });

  const text = new TextDecoder().decode(packedFiles["page.js"]);
  document.head.append(Object.assign(document.createElement("script"), { type: "module", text }));
}

// Even unpacking takes WebAssembly, which a browser's strictest security mode turns off.
await start().catch((error: unknown) => {
  document.body.textContent = `bolt-web needs WebAssembly, and could not start in this browser (${String(error)}).`;
});
