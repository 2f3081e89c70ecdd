import { decompress } from "fzstd";

/** The contents of a file that the build embedded through a `?packed` import. */
export function unpack(packed: string): Uint8Array<ArrayBuffer> {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return decompress(bytes) as Uint8Array<ArrayBuffer>;
}
