// `unbraid bundle` puts this into every page. It starts the service worker, and reloads the page
// once if that is what brings isolation. A page may await `unbraidSettled` before it starts work
// that the reload would throw away.

globalThis.unbraidSettled = (async () => {
  const workers = navigator.serviceWorker;
  if (!workers) return;
  const script = new URL("../service-worker.js", document.currentScript.src);
  const registering = workers.register(script).catch(() => null);
  if (workers.controller || crossOriginIsolated) return;
  const registration = await registering;
  if (!registration) return;
  const worker = registration.active ?? registration.installing ?? registration.waiting;
  while (!["activated", "redundant"].includes(worker.state)) {
    await new Promise((changed) => worker.addEventListener("statechange", changed, { once: true }));
  }
  const reloadedAt = `unbraid-reloaded:${script}`;
  const isLooping = Date.now() - sessionStorage.getItem(reloadedAt) < 2000;
  if (worker.state !== "activated" || isLooping) return;
  sessionStorage.setItem(reloadedAt, Date.now());
  location.reload();
  await new Promise(() => {});
})();
