// `unbraid bundle` puts this into every page. It starts the service worker, and gives two promises:
// `unbraidSettled`, once the page will not be reloaded for isolation, and `unbraidStored`, which is
// true once the whole site is stored, or false if it cannot be.

(() => {
  const workers = navigator.serviceWorker;
  const root = new URL("..", document.currentScript.src).href;
  const script = `${root}service-worker.js`;
  const RELOADED = `unbraid-reload ${location.href}`;
  const ASK_AGAIN_MS = 15_000;

  const newest = (registration) => registration.installing ?? registration.waiting ?? registration.active;

  // A scope has room for only one worker. If another is registered and the host still has its
  // script, then it is the site's own, and is left in place.
  async function isSitesOwn(url) {
    const response = await fetch(url, { method: "HEAD", cache: "no-store" });
    return response.ok && /javascript/.test(response.headers.get("Content-Type"));
  }

  async function register() {
    const found = await workers.getRegistration(root);
    const other = found?.scope === root && newest(found)?.scriptURL;
    if (other === script) return found;
    return other && (await isSitesOwn(other)) ? null : workers.register(script);
  }

  // The reload

  const edited = new Set();
  addEventListener("input", (event) => edited.add(event.target), true);
  const fields = () => [...document.querySelectorAll("input:not([type=password], [type=file]), textarea, select")];

  function saveFields() {
    const stateOf = (field) => ({ value: field.value, checked: field.checked, hasFocus: field === document.activeElement });
    sessionStorage.setItem(RELOADED, JSON.stringify(fields().map((field) => edited.has(field) && stateOf(field))));
  }

  function restoreFields(states) {
    for (const [index, field] of fields().entries()) {
      if (!states[index]) continue;
      const { hasFocus, ...state } = states[index];
      Object.assign(field, state);
      if (hasFocus) field.focus();
    }
  }

  // Isolation takes a reload, once. A visitor who has begun to type is spared it, and the model then
  // runs on one thread until the next visit. Python in a worker cannot do without isolation, and a
  // key may be pressed while the reload is under way, so the fields are also carried over.
  async function isolate() {
    const saved = sessionStorage.getItem(RELOADED);
    if (saved) {
      sessionStorage.removeItem(RELOADED);
      document.addEventListener("readystatechange", () => restoreFields(JSON.parse(saved)), { once: true });
    }
    if (saved || crossOriginIsolated || workers.controller?.scriptURL === script) return;
    const worker = newest(await registering);
    while (!["activated", "redundant"].includes(worker.state)) {
      await new Promise((changed) => worker.addEventListener("statechange", changed, { once: true }));
    }
    if (worker.state !== "activated" || (edited.size && !document.querySelector("[worker]"))) return;
    saveFields();
    addEventListener("pagehide", saveFields);
    location.reload();
    await new Promise(() => {});
  }

  // Storage

  // Asks the worker to store the whole site, and waits until it has.
  // The question is repeated, since a browser stops a worker that hears nothing for long, and since
  // the worker of unbraid 0.1.0 does not answer. That worker is replaced once it is idle, so it is
  // left in peace while its successor waits.
  function complete(registration) {
    let timer;
    return new Promise((resolve, reject) => {
      const ask = () => {
        if (registration.active?.scriptURL !== script || registration.waiting?.scriptURL === script) return;
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = ({ data }) => (data ? reject(new Error(data)) : resolve());
        registration.active.postMessage("unbraid: complete", [port2]);
      };
      timer = setInterval(ask, ASK_AGAIN_MS);
      workers.addEventListener("controllerchange", ask);
      ask();
    }).finally(() => clearInterval(timer));
  }

  async function deleteReplacedModels() {
    const { list, remove } = await import(`${root}unbraid/bridge/models.js`);
    const lock = await (await fetch(`${root}pyodide/pyodide-lock.json`)).json();
    const carried = JSON.stringify(lock.info.unbraid.models);
    const isReplaced = (path) => /^models\/[^/]+\?v=[0-9a-f]{16}$/.test(path) && !carried.includes(`"${path}"`);
    const urls = (await list()).map(({ url }) => url);
    await remove(urls.filter((url) => url.startsWith(root) && isReplaced(url.slice(root.length))));
  }

  async function keep() {
    await globalThis.unbraidSettled;
    const registration = await registering;
    if (!registration) throw new Error("It has a service worker of its own.");
    await complete(registration);
    await deleteReplacedModels();
    return true;
  }

  const registering = workers ? register() : Promise.reject(new Error("That needs https or localhost."));
  registering.catch(() => {});
  globalThis.unbraidSettled = isolate().catch(() => {});
  globalThis.unbraidStored = keep().catch((error) => {
    console.warn(`unbraid has not stored this site for offline use. ${error.message}`);
    return false;
  });
})();
