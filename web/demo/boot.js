// Starts Python, and meanwhile fetches the first bundled chat model. All else is in demo/*.py.

import { loadPyodide } from "./pyodide/pyodide.mjs";
import { prefetch } from "./unbraid/bridge/models.js";

const PAGE = "app attachments composer dom inspector library markdown notice_bar picker reply settings_form transcript";
const STATE = "calculator catalog drafts entries exports files models notices open_chat picked progress session settings strands thread tools turn";
const MODULES = [...PAGE.split(" "), ...STATE.split(" ").map((name) => `state/${name}`)];

await globalThis.unbraidSettled;
globalThis.earlyDownload = new AbortController();
try {
  const python = loadPyodide({ packages: ["unbraid", "markdown-it-py"] });
  const sources = Promise.all(MODULES.map(async (name) => (await fetch(`demo/${name}.py`)).text()));
  const lock = await (await fetch("pyodide/pyodide-lock.json")).json();
  const [first, { files }] = Object.entries(lock.info.unbraid.models).find(([, one]) => !one.is_embedder) ?? ["", {}];
  if (first && (localStorage.getItem("unbraid-model") ?? first) === first) {
    // Python's own load joins this download, and reports any failure.
    prefetch(files.map((file) => new URL(".", location) + file), earlyDownload.signal).catch(() => {});
  }
  const pyodide = await python;
  pyodide.FS.mkdirTree("demo/state");
  (await sources).forEach((source, index) => pyodide.FS.writeFile(`demo/${MODULES[index]}.py`, source));
  pyodide.runPython("from demo.app import App\nApp().start()");
} catch (error) {
  const status = document.getElementById("status");
  status.textContent = `This page could not start. ${error.message.trim().split("\n").at(-1)}`;
  status.classList.add("bad");
  throw error;
}
