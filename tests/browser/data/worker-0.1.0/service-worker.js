// Keeps the app for offline use, and adds the isolation headers that a static host does not send.
// `unbraid bundle` writes VERSION and FILES above. Models and conversations are stored elsewhere,
// so a new deployment leaves them alone.

const ROOT = registration.scope;
const PREFIX = `unbraid-app ${ROOT} `;
const CACHE = PREFIX + VERSION;
const HOST_MS = 1500;
const COMPAT = ["unbraid/compat/wllama.js", "unbraid/compat/wllama.wasm"];

function needsCompat() {
  try {
    new WebAssembly.Memory({ address: "i64", initial: 1n });
    return !WebAssembly.Suspending && !navigator.userAgent.includes("Firefox");
  } catch {
    return true;
  }
}

async function install() {
  const names = needsCompat() ? [...FILES, ...COMPAT] : FILES;
  const cache = await caches.open(CACHE);
  await cache.addAll(names.map((name) => new Request(ROOT + encodeURI(name), { cache: "no-cache" })));
  await skipWaiting();
}

async function activate() {
  const old = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(old.map((name) => caches.delete(name)));
  await clients.claim();
}

// A new deployment shows at once: until its own worker takes over, this one goes to the host.
let isOutdated = false;

async function checkVersion() {
  const options = { cache: "no-store", signal: AbortSignal.timeout(HOST_MS) };
  const response = await fetch(`${ROOT}unbraid/version.json`, options).catch(() => null);
  const version = response?.ok ? await response.json().catch(() => VERSION) : VERSION;
  isOutdated = version !== VERSION;
  if (isOutdated) registration.update().catch(() => {});
}

async function respond(request) {
  if (request.mode === "navigate") await checkVersion();
  const address = request.url.replace(/[?#].*/, "").replace(/\/$/, "/index.html");
  let response = !isOutdated && (await caches.match(address, { cacheName: CACHE, ignoreVary: true }));
  if (!response) {
    response = await fetch(request, { cache: "no-cache" });
    if (!response.ok) return response;
    // Large files that only some pages and browsers need are kept once they have been used.
    const isApp = COMPAT.includes(address.slice(ROOT.length)) || address.endsWith(".whl");
    if (isApp && !isOutdated && response.status === 200) {
      await (await caches.open(CACHE)).put(address, response.clone()).catch(() => {});
    }
  }
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  // Browsers insist on these types, and some hosts do not know them.
  if (address.endsWith(".mjs")) headers.set("Content-Type", "text/javascript");
  if (address.endsWith(".wasm")) headers.set("Content-Type", "application/wasm");
  return new Response(response.body, { status: response.status, headers });
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("activate", (event) => event.waitUntil(activate()));
addEventListener("fetch", (event) => {
  const { method, url } = event.request;
  if (method === "GET" && url.startsWith(ROOT) && !url.startsWith(`${ROOT}models/`)) {
    event.respondWith(respond(event.request));
  }
});
