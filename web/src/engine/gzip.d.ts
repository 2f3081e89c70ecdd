declare module "*?gzip" {
  const packed: string;
  export default packed;
}
