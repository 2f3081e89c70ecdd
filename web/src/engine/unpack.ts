import { XzReadableStream } from "xz-decompress";

/** The contents of a file that the build embedded through a `?packed` import. */
export function unpack(packed: string): Promise<ArrayBuffer> {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const compressed = new ReadableStream<Uint8Array>({
    start(stream) {
      stream.enqueue(bytes);
      stream.close();
    },
  });
  return new Response(new XzReadableStream(compressed)).arrayBuffer();
}
