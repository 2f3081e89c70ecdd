// Debian's WebKit, which has Safari's engine. Playwright drives only its own build, so this one is driven by WebDriver.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect } from "@playwright/test";

export interface WebKit {
  /** Sends a WebDriver command about the session. */
  send: <Value>(command: string, body: object) => Promise<Value>;
  /** Waits for the element with this XPath, and then gives it a command such as "click". */
  onElement: (path: string, command: string, body?: object) => Promise<void>;
  /** Runs the body of a function in the page, and waits for a promise that it returns. */
  evaluate: <Value>(script: string) => Promise<Value>;
}

async function freePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export async function withWebKit(work: (browser: WebKit) => Promise<void>): Promise<void> {
  const port = await freePort();
  // It has no headless mode. In a process group of its own, it can be ended with its display.
  const driver = spawn("xvfb-run", ["--auto-servernum", "WebKitWebDriver", `--port=${port}`], {
    detached: true,
    stdio: "ignore",
    env: { ...process.env, WEBKIT_DISABLE_COMPOSITING_MODE: "1" },
  });
  async function post<Value>(path: string, body: object): Promise<Value> {
    const response = await fetch(`http://127.0.0.1:${port}/${path}`, { method: "POST", body: JSON.stringify(body) });
    const { value } = (await response.json()) as { value: Value };
    if (!response.ok) throw new Error(`${path}: ${JSON.stringify(value)}`);
    return value;
  }
  try {
    await expect(() => fetch(`http://127.0.0.1:${port}/status`)).toPass({ timeout: 60_000 });
    const capabilities = { alwaysMatch: { timeouts: { implicit: 90_000 } } };
    const { sessionId } = await post<{ sessionId: string }>("session", { capabilities });
    const send: WebKit["send"] = (command, body) => post(`session/${sessionId}/${command}`, body);
    const evaluate: WebKit["evaluate"] = (script) => send("execute/sync", { script, args: [] });
    await work({
      send,
      async onElement(path, command, body = {}) {
        const [element = ""] = Object.values(
          await send<Record<string, string>>("element", { using: "xpath", value: path }),
        );
        await send(`element/${element}/${command}`, body);
      },
      evaluate,
    }).catch(async (cause: unknown) => {
      throw new Error(`The page shows: ${await evaluate<string>("return document.body.innerText")}`, { cause });
    });
  } finally {
    if (driver.pid) process.kill(-driver.pid);
  }
}
