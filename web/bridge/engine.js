// Holds wllama. Python decides the settings and the requests.

const coded = (message, code) => Object.assign(new Error(message), { code });

// A module whose one function applies i32x4.relaxed_trunc_f32x4_s to its parameter.
const RELAXED_SIMD = [
  ...[0, 97, 115, 109, 1, 0, 0, 0],
  ...[1, 6, 1, 96, 1, 123, 1, 123],
  ...[3, 2, 1, 0],
  ...[10, 9, 1, 7, 0, 32, 0, 253, 129, 2, 11],
];

export async function inspect(wantsGpu) {
  let memory64 = true;
  try {
    new WebAssembly.Memory({ address: "i64", initial: 1n });
  } catch {
    memory64 = false;
  }
  return {
    cores: navigator.hardwareConcurrency || 1,
    isolated: globalThis.crossOriginIsolated,
    // The compat build is slow in Firefox, so wllama runs the usual one there even without JSPI.
    wide: memory64 && ("Suspending" in WebAssembly || navigator.userAgent.includes("Firefox/")),
    relaxed_simd: WebAssembly.validate(new Uint8Array(RELAXED_SIMD)),
    gpu_problem: wantsGpu ? await gpuProblem() : "the CPU was asked for",
  };
}

async function gpuProblem() {
  const adapter = await navigator.gpu?.requestAdapter().catch(() => null);
  if (!adapter) return "this browser offers no WebGPU adapter";
  return adapter.features.has("shader-f16") ? "" : "the adapter lacks shader-f16, which llama.cpp needs";
}

// Runs first in each of wllama's workers. A worker that dies sends no event, but its lock is freed.
const prelude = (name) => `
  navigator.locks?.request("${name}" + Math.random(), () => new Promise(() => {}));
  if (globalThis.GPUAdapter) {
    const request = GPUAdapter.prototype.requestDevice;
    GPUAdapter.prototype.requestDevice = async function (...options) {
      const device = await request.apply(this, options);
      device.lost.then((info) => postMessage({ verb: "console.error", args: ["${name}" + info.message] }));
      return device;
    };
  }`;

class Model {
  name = `unbraid-${crypto.randomUUID?.() ?? Math.random()}:`;
  errors = [];
  onGpu = false;
  idle = Promise.resolve();
  death = null;
  images = [];

  log(line, isError) {
    if (line.startsWith(this.name)) this.die(`The GPU device was lost (${line.slice(this.name.length)}).`);
    this.onGpu ||= /WebGPU\S* model buffer size/i.test(line);
    if (isError) this.errors = [...this.errors.slice(-3), line.trim()];
  }

  die(cause) {
    this.death ??= coded(`${cause} Load the model again.`, "dead");
    this.wllama.exit();
  }

  // wllama makes its worker proxy and starts it in one step, so it is adapted on assignment.
  watch({ n_ctx_checkpoints }) {
    let proxy = null;
    Object.defineProperty(this.wllama, "proxy", {
      get: () => proxy,
      set: (value) => {
        proxy = value;
        if (!value) return;
        const code = value.getModuleCode.bind(value);
        value.getModuleCode = async () => prelude(this.name) + (await code());
        // llama.cpp takes these, but loadModel and createCompletion do not pass them on.
        const extras = () => ({ load: { n_ctx_checkpoints }, completion: { files: this.images } });
        const act = value.wllamaAction.bind(value);
        value.wllamaAction = (name, body) => act(name, { ...body, ...extras()[name] });
      },
    });
  }

  async watchWorkers() {
    const { held = [] } = (await navigator.locks?.query()) ?? {};
    for (const { name } of held.filter((lock) => lock.name.startsWith(this.name))) {
      navigator.locks.request(name, () => this.die("The engine's worker died."));
    }
  }
}

// wllama reads the weights through slice(), which is the only sign of its progress.
function counted(files, report) {
  let read = 0;
  return files.map((file) => {
    const blob = file.slice();
    blob.slice = (start, end) => {
      const piece = file.slice(start, end);
      if ((read + piece.size) >> 24 !== read >> 24) report(read + piece.size);
      read += piece.size;
      return piece;
    };
    return blob;
  });
}

async function fetched(url, signal) {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`${url} could not be fetched (HTTP ${response.status})`);
  return response;
}

// The address of a binary with a patch applied. src/unbraid/_kernels/patches.py has the format.
async function patched(binaryUrl, patchUrl, signal) {
  const read = async (url) => (await fetched(url, signal)).arrayBuffer();
  const [binary, patch] = await Promise.all([read(binaryUrl), read(patchUrl)]);
  const numbers = new DataView(patch);
  if (numbers.getUint32(0, true) !== binary.byteLength) throw new Error(`${binaryUrl} is not the pinned binary`);
  const pieces = [];
  for (let at = 4; at < patch.byteLength; ) {
    const [start, end, size] = [0, 4, 8].map((offset) => numbers.getUint32(at + offset, true));
    pieces.push(new Uint8Array(binary, start, end - start), new Uint8Array(patch, at + 12, size));
    at += 12 + size;
  }
  return URL.createObjectURL(new Blob(pieces, { type: "application/wasm" }));
}

export async function start({ script, wasm, wide, compat, patch, settings, sees }, { signal, report, leave }, ...files) {
  const { Wllama } = await import(script);
  const model = new Model();
  const note = (...parts) => model.log(parts.join(" "), false);
  const error = (first, ...parts) => {
    if (first instanceof Event) model.die(`The engine's worker failed (${first.message ?? "it did not start"}).`);
    else model.log([first, ...parts].join(" "), true);
  };
  const paths = { default: wasm };
  const wllama = new Wllama(paths, { logger: { debug: note, log: note, warn: note, error } });
  model.wllama = wllama;
  const compatFiles = compat ? { worker: `${compat}wllama.js`, wasm: `${compat}wllama.wasm` } : "default";
  wllama.setCompat(wide ? null : compatFiles, "firefox_safari");
  const binary = patch && (await patched(wide ? wasm : wllama.compat.wasm, patch, signal));
  if (binary && wide) paths.default = binary;
  else if (binary) wllama.compat = { ...wllama.compat, wasm: binary };
  model.watch(settings);
  signal.addEventListener("abort", () => model.die("The load was cancelled."));
  try {
    signal.throwIfAborted();
    await wllama.loadModel(counted(files, report), settings);
    if (!wllama.getLoadedContextInfo().success) throw new Error("llama.cpp refused the model");
    if (sees && !wllama.supportInputModality("image")) throw new Error("the projector is not for images");
    if (settings.n_gpu_layers !== 0 && !model.onGpu) throw new Error("llama.cpp could not use WebGPU");
    signal.throwIfAborted();
  } catch (failure) {
    await wllama.exit();
    const causes = model.errors.filter((line) => !line.startsWith("Stack trace")).join("; ");
    throw coded(model.death?.message ?? (causes || failure.message), "load");
  } finally {
    if (binary) URL.revokeObjectURL(binary);
  }
  await model.watchWorkers();
  leave(model);
  return { threads: wllama.getNumThreads(), addsBos: wllama.mustAddBosToken(), imageMarker: wllama.mediaMarker };
}

// A prompt with images has the form that llama-server takes.
export async function complete(body, { signal, report }, model) {
  const { prompt_string: prompt = body.prompt, multimodal_data: images = [] } = body.prompt;
  await inTurn(model, signal, () => {
    model.images = images.map((data) => Uint8Array.from(atob(data), (char) => char.charCodeAt(0)));
    return model.wllama.createCompletion({ ...body, prompt, abortSignal: signal, onData: report });
  });
}

export function embed(body, { signal }, model) {
  return inTurn(model, signal, () => model.wllama.createEmbedding({ ...body, abortSignal: signal }));
}

async function inTurn(model, signal, request) {
  // A cancelled request finishes its batch after Python has moved on.
  const run = model.idle.then(() => {
    if (model.death) throw model.death;
    signal.throwIfAborted();
    model.errors = [];
    return request();
  });
  model.idle = run.catch(() => {});
  try {
    return await run;
  } catch (failure) {
    if (failure.name === "RuntimeError" && /ABORT|out of bounds|unreachable/.test(failure.message)) {
      model.die(`The engine crashed (${model.errors[0] ?? failure.message}).`);
    }
    const isOpaque = failure.name === "RuntimeError" && model.errors.length;
    throw model.death ?? (isOpaque ? coded(model.errors[0], "request") : failure);
  }
}

export function close(_, context, model) {
  model.die("The engine was closed.");
}
