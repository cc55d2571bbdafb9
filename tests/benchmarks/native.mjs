// Times native llama.cpp. It is run in a folder that has node-llama-cpp, and prints JSON.

import { getLlama } from "node-llama-cpp";

const { path, prompt, threads } = JSON.parse(process.env.JOB);
const llama = await getLlama({ gpu: false, build: "never", maxThreads: threads, logLevel: "error" });
const model = await llama.loadModel({ modelPath: path, useMmap: false });
const context = await model.createContext({ contextSize: 4096, threads });
const times = [performance.now()];
for await (const _ of context.getSequence().evaluate(model.tokenize(prompt, true), { yieldEogToken: true })) {
  if (times.push(performance.now()) > 48) break;
}
const decoding = (times.at(-1) - times[1]) / (times.length - 2);
console.log(JSON.stringify({ first_token: (times[1] - times[0]) / 1000, decoding }));
await llama.dispose();
