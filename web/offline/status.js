// `unbraid serve` and `unbraid bundle` put this into every page, so that the page is never blank
// without a reason. It shows that Python is starting, why it failed, and how far a model has loaded.
// It also keeps PyScript from starting with an earlier deployment's packages.

(() => {
  const QUIET_MS = 500; // What ends sooner than this is not shown.
  const BOX = `all: initial; position: fixed; z-index: 2147483647; left: 12px; bottom: 12px; padding: 8px 12px;
    max-width: calc(100vw - 50px); border: 1px solid; border-radius: 6px; background: Canvas; color: CanvasText;
    font: 14px/1.4 system-ui, sans-serif; overflow-wrap: anywhere;`;

  // PyScript keeps a copy of Pyodide's lock file, which would outlive a deployment. Its database is
  // emptied, since deleting it would wait for other tabs. The version is filled in with the build.
  async function forgetLockFile(pyodide) {
    const request = indexedDB.open(`IDBMap/${pyodide}@PYODIDE_VERSION`);
    request.onupgradeneeded = () => request.transaction.abort();
    request.onerror = (event) => event.preventDefault();
    request.onsuccess = ({ target: { result: database } }) => {
      for (const name of database.objectStoreNames) database.transaction(name, "readwrite").objectStore(name).clear();
      database.close();
    };
  }
  forgetLockFile(new URL("../pyodide", document.currentScript.src)).catch(() => {});

  const make = (tag, style) => {
    const element = document.createElement(tag);
    element.style.cssText = style;
    return element;
  };
  const words = document.createTextNode("");
  const bar = make("progress", "display: block; width: 100%; min-width: 200px;");
  const progress = make("label", `${BOX} pointer-events: none;`);
  const failure = make("div", `${BOX} color: #900; background: #fee; white-space: pre-wrap; max-height: 60vh; overflow: auto;`);
  progress.append(words, bar);
  progress.id = "unbraid-progress";
  failure.id = "unbraid-error";
  failure.setAttribute("role", "alert");

  let timer = null;

  function showProgress(text, fraction) {
    words.data = text;
    if (fraction === undefined) bar.removeAttribute("value");
    else bar.value = fraction;
    timer ??= setTimeout(() => document.body?.append(progress), QUIET_MS);
  }

  function hideProgress() {
    clearTimeout(timer);
    timer = null;
    progress.remove();
  }

  // `unbraid.load` calls this when it has no `on_progress`.
  globalThis.unbraidProgress = (stage, loaded, total) => {
    if (stage === "ready") return hideProgress();
    const doing = stage === "download" ? "Downloading the model" : "Starting the model";
    const megabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString("en");
    const count = `${megabytes(loaded)}${total ? ` of ${megabytes(total)}` : ""} MB`;
    showProgress(`${doing}: ${count}`, total ? loaded / total : undefined);
  };

  globalThis.unbraidError = (text) => {
    hideProgress();
    failure.textContent = text;
    document.body.append(failure);
  };

  // PyScript shows the errors of running Python, but not a worker's. This function is sent to each
  // worker as text, so it can use nothing from around it.
  const reportErrors = ({ io, config }, { window }) => {
    const { stderr } = io;
    io.stderr = (error, ...rest) => {
      if (error instanceof Error && !config.plugins?.includes("!error")) window?.unbraidError(error.message);
      return stderr(error, ...rest);
    };
  };

  // The page has been parsed by now, and its modules have not run yet.
  document.addEventListener("readystatechange", () => {
    const core = document.querySelector('script[src*="pyscript"][src$="core.js"]');
    if (core) import(core.src).then(({ hooks }) => hooks.worker.onReady.add(reportErrors));
  }, { once: true });

  let hasStarted = false;

  function fail(message) {
    if (hasStarted || !document.querySelector("script[type=py], py-script")) return;
    const name = message.match(/No known package with name '(.+)'/)?.[1];
    const cause = name ? `The package ${name} is not in this site. Build it with --package ${name}.` : message;
    globalThis.unbraidError(`Python could not start. ${cause}`);
  }

  addEventListener("py:progress", ({ detail }) => {
    if (hasStarted) return;
    hasStarted = detail === "Loaded Pyodide";
    failure.remove();
    if (hasStarted) hideProgress();
    else showProgress("Starting Python…");
  });
  addEventListener("unhandledrejection", ({ reason }) => fail(String(reason?.message ?? reason)));
  addEventListener("error", ({ target }) => {
    if (/pyscript.*\.js/.test(target.src)) fail(`${target.src} could not be fetched.`);
  }, true);
})();
