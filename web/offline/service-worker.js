// Keeps a site for offline use, and adds the isolation headers that a static host does not send.
//
// The host's manifest, unbraid/version.json, has the hash of each file. A file is stored only if it
// has that hash, and a new manifest replaces the current one only when all of its files are stored.
// That happens before the new page is shown, so a version that a visitor has seen works offline.
// This script is the same for every deployment, and so plays no part in an update.

const ROOT = registration.scope;
const CACHE = `unbraid-site ${ROOT}`;
const ANSWER_MS = 1500;
const UPDATE_MS = 20_000;
const DOWNLOADS = 4;
const MODEL_START = 1 << 20;
// Browsers insist on these types, and some hosts do not know them.
const TYPES = { js: "text/javascript", mjs: "text/javascript", wasm: "application/wasm" };
// Both policies isolate a page, but "require-corp" also blocks most images and scripts from other
// hosts. It is kept for browsers that may not know the other, such as Safari.
const agent = navigator.userAgent;
const knowsCredentialless = agent.includes("Chrome/") || (agent.includes("Firefox/") && !agent.includes("Android"));
const EMBEDDER_POLICY = knowsCredentialless ? "credentialless" : "require-corp";

const urlOf = (name) => ROOT + name.split("/").map(encodeURIComponent).join("/");
const keyOf = (name, { hash }) => `${urlOf(name)}?v=${hash}`;
const stored = (key) => caches.match(key, { cacheName: CACHE });
const put = async (key, response) => (await caches.open(CACHE)).put(key, response);
const withLock = (work) => navigator.locks.request(CACHE, work);
const within = (ms, promise) => Promise.race([promise, new Promise((giveUp) => setTimeout(giveUp, ms))]);

// Manifests are kept under "current", under "coming" during an update, and under the id of each
// page or worker, which stays with the version that it began with.
const MANIFESTS = `${ROOT}unbraid/manifests/`;
const readManifest = (id) => stored(MANIFESTS + id).then((found) => found?.json()).catch(() => undefined);
const writeManifest = (id, manifest) => put(MANIFESTS + id, Response.json(manifest));

// Files

async function hashOf(blob) {
  const digest = await crypto.subtle.digest("SHA-256", await blob.arrayBuffer());
  return [...new Uint8Array(digest, 0, 8)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

// Some hosts rewrite pages. So a page also passes if it is not cut short and holds its stamp, which
// is a hash that `unbraid bundle` wrote into it.
async function isRight(body, { hash, size, stamp }) {
  if ((await hashOf(body)) === hash) return true;
  const text = stamp ? await body.text() : "";
  return text.includes(stamp) && (body.size >= size || /<\/html>\s*$/i.test(text));
}

async function download(name, file) {
  // The second address gets past a stale copy in the browser's cache or a CDN's.
  for (const [url, cache] of [[urlOf(name), "default"], [keyOf(name, file), "no-store"]]) {
    const response = await fetch(url, { cache });
    const body = await response.blob();
    if (!response.ok || !(await isRight(body, file))) continue;
    const headers = new Headers(response.headers);
    for (const header of ["Content-Encoding", "Content-Length", "Vary"]) headers.delete(header);
    return put(keyOf(name, file), new Response(body, { headers }));
  }
  throw new Error(`${name} is missing from the host, or is not the file that was bundled.`);
}

const downloads = new Map();

async function store(name, file) {
  const key = keyOf(name, file);
  if (await stored(key)) return;
  if (!downloads.has(key)) downloads.set(key, download(name, file).finally(() => downloads.delete(key)));
  await downloads.get(key);
}

function needsCompat() {
  try {
    new WebAssembly.Memory({ address: "i64", initial: 1n });
    return !WebAssembly.Suspending && !agent.includes("Firefox");
  } catch {
    return true;
  }
}

async function isStoredWhole({ files }) {
  for (const [name, file] of Object.entries(files)) {
    if (!file.optional && !(await stored(keyOf(name, file)))) return false;
  }
  return true;
}

// An optional file is stored only if this browser needs it, or used it in the previous version.
async function storeAll(manifest, previous) {
  const wasUsed = (name) => previous?.files[name] && stored(keyOf(name, previous.files[name]));
  const pending = Object.entries(manifest.files);
  const work = async () => {
    while (pending.length) {
      const [name, file] = pending.pop();
      const isNeeded = !file.optional || (name.startsWith("unbraid/compat/") && needsCompat());
      if (isNeeded || (await wasUsed(name))) await store(name, file);
    }
  };
  await Promise.all(Array.from({ length: DOWNLOADS }, work));
}

// Checks that the host has a model. It is too large to fetch here, so only its size and its start
// are compared.
async function checkUploaded(name, model) {
  const response = await fetch(keyOf(name, model), { cache: "no-store" });
  const length = response.headers.has("Content-Encoding") ? null : response.headers.get("Content-Length");
  const [reader, pieces] = [response.body.getReader(), []];
  for (let piece, size = 0; size < MODEL_START && (piece = (await reader.read()).value); size += piece.length) {
    pieces.push(piece);
  }
  reader.cancel();
  const start = await hashOf(new Blob(pieces).slice(0, MODEL_START));
  if (start !== model.hash || Number(length ?? model.size) !== model.size) {
    throw new Error(`${name} is missing from the host, or is not the model that was bundled.`);
  }
}

// Versions

async function textAt(path) {
  const response = await fetch(ROOT + path, { cache: "no-store" });
  return response.ok ? response.text() : "";
}

function manifestIn(text) {
  try {
    const found = JSON.parse(text);
    return found.application === "unbraid" ? found : null;
  } catch {
    return null;
  }
}

// The host's manifest, if it has one, and whether its front page is now another site's. A host
// that fails or has no front page may be down or in mid-upload.
async function askHost() {
  const [manifest, index] = await Promise.all([textAt("unbraid/version.json").then(manifestIn), textAt("index.html")]);
  const front = index || (manifest ? "" : await textAt(""));
  return { manifest, isAnotherSite: front !== "" && !front.includes("data-unbraid-stamp") };
}

// Makes a version the current one, once all of it is stored.
function adopt(manifest) {
  return withLock(async () => {
    const current = await readManifest("current");
    await writeManifest("coming", manifest);
    for (const [name, model] of Object.entries(current ? manifest.models : {})) {
      if (JSON.stringify(model) !== JSON.stringify(current.models[name])) await checkUploaded(name, model);
    }
    await storeAll(manifest, current);
    await writeManifest("current", manifest);
  });
}

// Whether another site's worker is about to take this one's place: one that the site has registered,
// or one of the same name as this, which the browser finds by itself.
async function hasSuccessor() {
  const found = await fetch(location.href, { cache: "no-store" });
  const isScript = found.ok && /javascript/.test(found.headers.get("Content-Type"));
  const isAnother = isScript && !(await found.text()).includes("data-unbraid-stamp");
  return isAnother || Boolean(registration.installing || registration.waiting);
}

// Makes way for another site. Unregistering would remove a successor too.
async function retire() {
  if (!(await hasSuccessor())) await registration.unregister();
  await caches.delete(CACHE);
}

async function follow({ manifest, isAnotherSite }) {
  if (isAnotherSite) return retire();
  const current = await readManifest("current");
  if (!manifest || manifest.version === current?.version) return;
  // Without a whole version to fall back on, the new one's files are stored as they are asked for.
  if (!current) return writeManifest("current", manifest);
  await adopt(manifest).catch(async (error) => {
    if (await isStoredWhole(current)) throw error;
    await writeManifest("current", manifest);
  });
}

// unbraid 0.1.0 had a cache for each version.
const oldCaches = async () => (await caches.keys()).filter((name) => name.startsWith(`unbraid-app ${ROOT} `));

// Deletes the files that no version in use has.
async function tidy() {
  for (const name of await oldCaches()) await caches.delete(name);
  const open = await clients.matchAll({ type: "all", includeUncontrolled: true });
  const kept = new Set();
  for (const id of ["current", "coming", ...open.map((client) => client.id)]) {
    kept.add(MANIFESTS + id);
    const files = (await readManifest(id))?.files ?? {};
    for (const [name, file] of Object.entries(files)) kept.add(new URL(keyOf(name, file)).href);
  }
  const cache = await caches.open(CACHE);
  for (const { url } of await cache.keys()) if (!kept.has(url)) await cache.delete(url);
}

// Stores whatever the current version still lacks. Each page asks for this once it has loaded.
async function complete() {
  if (!(await readManifest("current"))) await follow(await askHost());
  await withLock(async () => {
    const current = await readManifest("current");
    if (!current) throw new Error("unbraid/version.json is missing from the host.");
    await tidy();
    await storeAll(current);
  });
}

// Requests

// Brings the stored site up to date before a page is shown, and gives what askHost found. If the host
// or the update is slow, this returns early, and the update goes on in the background.
async function update(event) {
  const asking = askHost().catch(() => ({}));
  const following = asking.then(follow).catch((error) => console.warn(`The site was not updated. ${error.message}`));
  event.waitUntil(following);
  const answer = await ((await readManifest("current")) ? within(ANSWER_MS, asking) : asking);
  if (answer) await within(UPDATE_MS, following);
  return answer;
}

const manifestOf = new Map();

async function manifestFor({ request, clientId, resultingClientId }) {
  const asker = request.mode === "navigate" ? "" : clientId;
  const known = asker && (manifestOf.get(asker) ?? (await readManifest(asker)));
  const manifest = known || (await readManifest("current"));
  const id = resultingClientId || asker;
  if (manifest && id && !manifestOf.has(id)) {
    manifestOf.set(id, manifest);
    await writeManifest(id, manifest).catch(() => {});
  }
  return manifest;
}

// Players ask for a part of a file in order to seek.
async function partOf(response, range) {
  const [, from, to] = range?.match(/^bytes=(\d+)-(\d*)$/) ?? [];
  if (!from) return response;
  const whole = await response.blob();
  const part = whole.slice(Number(from), to ? Number(to) + 1 : undefined);
  const headers = new Headers(response.headers);
  const span = part.size ? `${from}-${Number(from) + part.size - 1}` : "*";
  headers.set("Content-Range", `bytes ${span}/${whole.size}`);
  return new Response(part, { status: part.size ? 206 : 416, headers });
}

// The stored file at an address, which is read as static hosts read it.
async function fromStore(request, { files }) {
  const { origin, pathname, search } = new URL(request.url);
  const path = decodeURIComponent((origin + pathname).slice(ROOT.length));
  const has = (name) => Object.hasOwn(files, name);
  const name = [path.replace(/(^|\/)$/, "$1index.html"), `${path}.html`].find(has);
  if (!name) return has(`${path}/index.html`) && Response.redirect(`${origin}${pathname}/${search}`);
  await store(name, files[name]);
  return partOf(await stored(keyOf(name, files[name])), request.headers.get("Range"));
}

async function respond(event) {
  const { request } = event;
  if (request.mode === "navigate" && (await update(event))?.isAnotherSite) {
    return fetch(request, { cache: "reload" });
  }
  const manifest = await manifestFor(event);
  const kept = manifest && (await fromStore(request, manifest).catch(() => null));
  const response = kept || (await fetch(request, { cache: "no-cache" }));
  if (!response.ok) return response;
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", EMBEDDER_POLICY);
  const type = TYPES[new URL(request.url).pathname.split(".").pop()];
  if (type) headers.set("Content-Type", type);
  return new Response(response.body, { status: response.status, headers });
}

// If unbraid 0.1.0 stored the site, its worker stays until this one has stored the new version.
async function install() {
  if ((await oldCaches()).length) {
    const { manifest } = await askHost();
    if (!manifest) throw new Error("The upload is not finished.");
    await adopt(manifest);
  }
  await skipWaiting();
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("message", (event) => {
  if (event.data !== "unbraid: complete") return;
  const reply = (problem) => event.ports[0].postMessage(problem);
  event.waitUntil(complete().then(() => reply(""), (error) => reply(error.message)));
});
addEventListener("fetch", (event) => {
  const { method, url } = event.request;
  const isModel = new URL(url).pathname.endsWith(".gguf"); // Models have a cache of their own.
  if (method === "GET" && url.startsWith(ROOT) && !isModel) event.respondWith(respond(event));
});
