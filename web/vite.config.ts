import { defineConfig } from "vite";
import { viteSingleFile } from "vite-plugin-singlefile";
import { LICENSES, packedPage } from "./build/packedPage.ts";

// A page opened from file:// may load no module, worker or wasm beside it, so everything goes into index.html.
export default defineConfig(({ mode }) => ({
  plugins: [viteSingleFile(), packedPage(mode === "production" ? "9e" : "0")],
  logLevel: "warn",
  // Preact has React's interface at a seventh of its size.
  resolve: { alias: { react: "preact/compat", "react-dom": "preact/compat" } },
  build: {
    emptyOutDir: true,
    modulePreload: false,
    reportCompressedSize: false,
    license: { fileName: LICENSES },
    // Packages for React say "use client", which means nothing without a server.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
}));
