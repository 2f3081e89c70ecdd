/** A file's contents, which the build packs into the page. */
declare module "*?packed" {
  const contents: Uint8Array<ArrayBuffer>;
  export default contents;
}
