// The model cache. A file is stored in parts, each with its hash, so that a download resumes where
// it stopped and a damaged part is fetched again. docs/offline.md describes the layout.

const CACHE = "unbraid-models-1";
const PART = 16 << 20;
const ATTEMPTS = 6;
const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 120_000;
const ANSWER_MS = 20_000;
const STALL_MS = 60_000;
const PASSING_STATUSES = [408, 425, 429, 500, 502, 503, 504];
const MAX_PAGES = 50;

const key = (url, part) => `https://unbraid.invalid/${part}?${encodeURIComponent(url)}`;
const megabytes = (bytes) => `${Math.ceil(bytes / 1e6).toLocaleString("en")} MB`;
const fatal = (message) => Object.assign(new Error(message), { code: "fatal" });
const passing = (message, details) => Object.assign(new Error(message), { code: "passing" }, details);

function cache() {
  if (!globalThis.caches) throw fatal("Models can only be stored on https or localhost. Serve the page from one.");
  return caches.open(CACHE);
}

async function digest(blob) {
  const hash = await crypto.subtle.digest("SHA-256", await blob.arrayBuffer());
  return btoa(String.fromCharCode(...new Uint8Array(hash)));
}

async function readIndex(store, url) {
  const index = await store.match(key(url, "index")).then((found) => found?.json()).catch(() => null);
  return Array.isArray(index?.hashes) ? index : null;
}

// One request. An error with the code "passing" is worth another try.
async function request(url, { signal, token, headers = {} }) {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), ANSWER_MS);
  let response;
  try {
    response = await fetch(url, {
      cache: "no-store",
      referrerPolicy: "no-referrer", // The Hub refuses pages on some hosts.
      headers: token ? { ...headers, Authorization: `Bearer ${token}` } : headers,
      signal: AbortSignal.any([signal, silence.signal]),
    });
  } catch (error) {
    signal.throwIfAborted();
    if (silence.signal.aborted) throw passing(`${url} did not answer in ${ANSWER_MS / 1000} seconds. Try again later.`, { countsAs: 2 });
    throw passing(`${url} cannot be reached (${error.message}). Check the address, the connection, and that its server allows CORS.`);
  } finally {
    clearTimeout(timer);
  }
  if (response.ok || (response.status === 416 && headers.Range)) return response;
  response.body?.cancel();
  throw refusal(url, response, token);
}

function refusal(url, { status, headers }, token) {
  if (PASSING_STATUSES.includes(status)) {
    const waitMs = requestedWait(headers);
    const why = status === 429 ? "has had too many requests" : "is busy or down";
    const when = waitMs ? `in ${Math.ceil(waitMs / 1000)} seconds` : "later";
    return passing(`The server of ${url} ${why} (HTTP ${status}). Try again ${when}.`, { waitMs });
  }
  const remedy = token ? "Check that the token is valid and has access." : "Pass an access token as load(..., token=...).";
  if (headers.get("X-Error-Code") === "GatedRepo") {
    return fatal(`${url} is gated (HTTP ${status}): accept its terms on its page on the Hub. ${remedy}`);
  }
  if (status === 401 || status === 403) {
    return fatal(`${url} was refused (HTTP ${status}): it is gated or private, or the address is wrong. ${remedy}`);
  }
  return fatal(`${url} was not found or was refused (HTTP ${status}). Check the address.`);
}

// Retry-After holds seconds or a date. The Hub says when its limit ends in RateLimit.
function requestedWait(headers) {
  const asked = headers.get("Retry-After") ?? headers.get("RateLimit")?.match(/r=0;\s*t=(\d+)/)?.[1];
  const ms = /^\d+$/.test(asked) ? asked * 1000 : Date.parse(asked) - Date.now();
  return ms > 0 ? ms : 0;
}

function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    const stop = () => (clearTimeout(timer), reject(signal.reason));
    const timer = setTimeout(() => (signal.removeEventListener("abort", stop), resolve()), ms);
    signal.addEventListener("abort", stop, { once: true });
  });
}

// Tries again after ever longer waits. The count of failures starts afresh whenever `progress` gives a
// new highest value. An error may count as several failures, and may ask for a longer wait.
async function retrying(work, signal, progress = () => 0) {
  for (let failures = 0, furthest = progress(); ; ) {
    try {
      return await work();
    } catch (error) {
      signal.throwIfAborted();
      failures = progress() > furthest ? 1 : failures + (error.countsAs ?? 1);
      furthest = Math.max(furthest, progress());
      if (error.code !== "passing" || failures >= ATTEMPTS || error.waitMs > LONGEST_WAIT_MS) throw error;
      await sleep(Math.max(error.waitMs ?? 0, FIRST_WAIT_MS * 2 ** (failures - 1)), signal);
    }
  }
}

// The items of a JSON list, over all of its pages.
export async function pages({ url, token }, { signal }) {
  const items = [];
  for (let next = new URL(url), count = 0; next?.origin === new URL(url).origin && count < MAX_PAGES; count++) {
    next = await retrying(async () => {
      const stalled = new AbortController();
      const response = await request(next.href, { signal: AbortSignal.any([signal, stalled.signal]), token });
      const page = await unlessStalled(response.json(), stalled).catch((error) => {
        throw error.name === "SyntaxError" ? notAList(url) : passing(`The answer from ${url} broke off. Try again.`);
      });
      if (!Array.isArray(page)) throw notAList(url);
      items.push(...page);
      const link = response.headers.get("Link")?.match(/<([^>]+)>;\s*rel="next"/)?.[1];
      return link ? new URL(link, url) : null;
    }, signal);
  }
  return items;
}

const notAList = (url) => fatal(`${url} did not answer with a list of files.`);

function unlessStalled(reading, controller) {
  const timer = setTimeout(() => controller.abort(new Error("it stalled")), STALL_MS);
  return reading.finally(() => clearTimeout(timer));
}

// A compressed response's length is not the file's.
function totalOf(response) {
  const total = response.headers.get("Content-Range")?.split("/")[1];
  const length = response.headers.has("Content-Encoding") ? 0 : response.headers.get("Content-Length");
  return Number(total ?? (response.status === 200 ? length : 0)) || 0;
}

// The size of each file, after checking that what is missing has room.
export async function measure({ urls, token }, { signal }) {
  const sizes = [];
  let missing = 0;
  for (const url of urls) {
    const index = await readIndex(await cache(), url);
    let size = index?.size;
    if (!index) {
      const response = await retrying(() => request(url, { signal, token }), signal);
      size = totalOf(response);
      response.body?.cancel();
    }
    sizes.push(size);
    missing += index?.complete ? 0 : Math.max(size - (index?.hashes.length ?? 0) * PART, 0);
  }
  const { quota = Infinity, usage = 0 } = missing ? ((await navigator.storage?.estimate()) ?? {}) : {};
  if (missing > quota - usage) throw tooLittleRoom(missing, Math.max(quota - usage, 0));
  return sizes;
}

function tooLittleRoom(needed, free) {
  const left = free === undefined ? "" : ` and has ${megabytes(free)} free`;
  return fatal(`There is too little storage: the browser needs ${megabytes(needed)} more for this model${left}. Delete a cached model, or pick a smaller one.`);
}

// One download serves all who ask for a file, and stops when the last of them leaves.
const running = new Map();

function join({ url, token }, listener) {
  if (!running.has(url)) {
    const job = { controller: new AbortController(), listeners: new Set() };
    const { signal } = job.controller;
    const tell = (loaded) => job.listeners.forEach((each) => each(loaded));
    job.file = navigator.locks.request(key(url, "lock"), { signal }, () => obtain({ url, token }, signal, tell));
    running.set(url, job);
  }
  const job = running.get(url);
  job.listeners.add(listener);
  const withdraw = () => {
    if (!job.listeners.delete(listener) || job.listeners.size) return;
    job.controller.abort();
    running.delete(url);
  };
  return { file: job.file, withdraw };
}

export async function open(wanted, { signal, report, leave }) {
  const { file, withdraw } = join(wanted, report);
  signal.addEventListener("abort", withdraw);
  leave(await file.finally(withdraw));
}

// For a page to call while Python starts. The file is held until the signal aborts.
export async function prefetch(urls, signal) {
  await measure({ urls }, { signal });
  for (const url of urls) {
    signal.throwIfAborted();
    const { file, withdraw } = join({ url }, () => {});
    signal.addEventListener("abort", withdraw);
    await file.catch((error) => {
      withdraw();
      throw error;
    });
  }
}

async function obtain({ url, token }, signal, report) {
  const store = await cache();
  const state = { index: (await readIndex(store, url)) ?? { size: 0, hashes: [] }, parts: [] };
  for (const hash of state.index.hashes) {
    const part = await store.match(key(url, state.parts.length)).then((found) => found?.blob()).catch(() => null);
    if (!part || hash !== (await digest(part).catch(() => ""))) break;
    state.parts.push(part);
  }
  state.index.complete &&= state.parts.length === state.index.hashes.length;
  // Not awaited, since Firefox asks the user. Workers cannot ask.
  if (!state.index.complete) navigator.storage?.persist?.().catch(() => {});
  const isNew = !state.index.complete;
  const attempt = async () => {
    try {
      while (!state.index.complete) await download(store, { url, token }, state, signal, report);
    } catch (error) {
      if (error.name === "QuotaExceededError") throw tooLittleRoom(state.index.size - state.parts.length * PART);
      if (error.code === "fatal" || error.code === "passing") throw error;
      throw passing(`The download of ${url} broke off (${error.message}). Load it again to resume.`);
    }
  };
  await retrying(attempt, signal, () => state.parts.length);
  const file = new Blob(state.parts);
  const version = url.match(/\/models\/[^/]+\?v=([0-9a-f]{16})$/)?.[1];
  if (isNew && version && !(await hasVersion(file, state.index, version))) {
    await remove([url]);
    throw fatal(`${url} is not the file that this site was built with. The site may be in mid-upload: try again later.`);
  }
  return file;
}

// Whether a file has a version that src/unbraid/_site/models.py gives: of its parts, or of samples.
async function hasVersion(file, { hashes }, version) {
  const hex = (hash) => Array.from(atob(hash), (char) => char.charCodeAt(0).toString(16).padStart(2, "0")).join("");
  const bytes = (hash) => Uint8Array.from(atob(hash), (char) => char.charCodeAt(0));
  const matches = async (each) => hex(await digest(new Blob(each.map(bytes)))).startsWith(version);
  if (await matches(hashes)) return true;
  const starts = Array.from({ length: 16 }, (_, step) => Math.floor((file.size * step) / 16));
  const samples = [new Blob([String(file.size)]), ...starts.map((at) => file.slice(at, at + (1 << 20)))];
  return matches(await Promise.all(samples.map(digest)));
}

async function download(store, { url, token }, state, outer, report) {
  const stalled = new AbortController();
  const signal = AbortSignal.any([outer, stalled.signal]);
  let loaded = state.parts.reduce((sum, part) => sum + part.size, 0);
  const response = await request(url, { signal, token, headers: loaded ? { Range: `bytes=${loaded}-` } : {} });
  const version = response.headers.get("ETag") ?? response.headers.get("Last-Modified");
  const size = totalOf(response);
  if (response.status !== 206 || version !== state.index.version || (size && size !== state.index.size)) {
    // The server does not resume, or the file has changed.
    Object.assign(state, { index: { size, version, hashes: [] }, parts: [] });
    if (response.status !== 200) {
      response.body?.cancel();
      if (!loaded) throw fatal(`${url} did not send the whole file (HTTP ${response.status}).`);
      return;
    }
    loaded = 0;
  }
  const { index, parts } = state;
  index.hashes.length = parts.length;
  const saveIndex = () => store.put(key(url, "index"), Response.json(index));
  const savePart = async (blob) => {
    await store.put(key(url, parts.length), new Response(blob));
    index.hashes.push(await digest(blob));
    parts.push(await (await store.match(key(url, parts.length))).blob());
    await saveIndex();
  };
  const reader = response.body.getReader();
  let pending = [];
  let reported = 0;
  for (;;) {
    const { done, value } = await unlessStalled(reader.read(), stalled);
    if (done) break;
    pending.push(value);
    loaded += value.length;
    while (loaded >= (parts.length + 1) * PART) {
      const blob = new Blob(pending);
      pending = [await blob.slice(PART).arrayBuffer()];
      await savePart(blob.slice(0, PART));
    }
    if (performance.now() - reported > 200) {
      reported = performance.now();
      report(loaded);
    }
  }
  if (loaded < index.size) throw new Error(`it ended after ${megabytes(loaded)}`);
  if (loaded > parts.length * PART) await savePart(new Blob(pending));
  Object.assign(index, { size: loaded, complete: true });
  await saveIndex();
  report(loaded);
}

export async function list() {
  const store = await cache();
  const indexes = (await store.keys()).map(({ url }) => new URL(url)).filter((url) => url.pathname === "/index");
  return Promise.all(
    indexes.map(async ({ search }) => {
      const url = decodeURIComponent(search.slice(1));
      const index = await readIndex(store, url);
      const complete = Boolean(index?.complete);
      return { url, complete, size: complete ? index.size : (index?.hashes.length ?? 0) * PART };
    }),
  );
}

export async function remove(urls) {
  if (!urls.length) return;
  const store = await cache();
  for (const entry of await store.keys()) {
    if (urls.includes(decodeURIComponent(new URL(entry.url).search.slice(1)))) await store.delete(entry);
  }
}
