import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";
import { viteSingleFile } from "vite-plugin-singlefile";
import { contentSecurityPolicy } from "./build/contentSecurityPolicy.ts";
import { packedImports } from "./build/packedImports.ts";

// A page opened from file:// may load no module, worker or wasm beside it, so everything goes into index.html.
export default defineConfig(({ mode }) => ({
  plugins: [react(), packedImports(mode === "production" ? "9e" : "0"), viteSingleFile(), contentSecurityPolicy()],
  logLevel: "warn",
  build: {
    emptyOutDir: true,
    modulePreload: false,
    reportCompressedSize: false,
    license: { fileName: "third-party-licenses.md" },
  },
}));
