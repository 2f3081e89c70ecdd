import { createHash } from "node:crypto";
import type { Plugin } from "vite";

const CHARSET = '<meta charset="utf-8" />';

/** Forbids all network access, and every script but the page's own. It must run after the scripts are inlined. */
export function contentSecurityPolicy(): Plugin {
  return {
    name: "content-security-policy",
    enforce: "post",
    generateBundle: {
      order: "post",
      handler(_options, bundle) {
        const page = bundle["index.html"];
        if (page?.type !== "asset" || typeof page.source !== "string") this.error("index.html was not built");
        const meta = `<meta http-equiv="Content-Security-Policy" content="${policyFor(page.source)}" />`;
        page.source = page.source.replace(CHARSET, `${CHARSET}\n    ${meta}`);
      },
    },
  };
}

function policyFor(html: string): string {
  const hashes = [...html.matchAll(/<script[^>]*>(.*?)<\/script>/gs)].map(
    ([, script = ""]) => `'sha256-${createHash("sha256").update(script).digest("base64")}'`,
  );
  return [
    "default-src 'none'",
    `script-src ${hashes.join(" ")} 'wasm-unsafe-eval'`,
    "worker-src blob:",
    "style-src 'unsafe-inline'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
  ].join("; ");
}
