// The peer for embedding: transformers.js on its WASM backend.

import { env, pipeline } from "./transformers.min.js";

const here = new URL(".", import.meta.url);

export async function load(dtype, numThreads) {
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, localModelPath: here.pathname });
  const wasmPaths = { mjs: `${here}ort-wasm-simd-threaded.mjs`, wasm: `${here}ort-wasm-simd-threaded.wasm` };
  Object.assign(env.backends.onnx.wasm, { numThreads, wasmPaths });
  const extract = await pipeline("feature-extraction", "Xenova/all-MiniLM-L6-v2", { device: "wasm", dtype });
  return async (textsJson, batch) => {
    const [texts, vectors] = [JSON.parse(textsJson), []];
    for (let at = 0; at < texts.length; at += batch) {
      const output = await extract(texts.slice(at, at + batch), { pooling: "mean", normalize: true });
      vectors.push(...output.tolist());
    }
    return vectors;
  };
}
