// In Node.js the module is ready as soon as it is imported.

import { readFileSync } from "node:fs";
import { URL } from "node:url";
import { initSync } from "./core.js";

initSync({ module: readFileSync(new URL("core_bg.wasm", import.meta.url)) });

export * from "./core.js";
export { default } from "./core.js";
