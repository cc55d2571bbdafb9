// The peer: wllama from plain JavaScript. Times are in seconds.

const { Wllama, LoggerWithoutDebug } = await import("./unbraid/vendor/wllama.js");
const now = () => performance.now() / 1000;

export async function load({ model = "models/smollm2_135m.gguf", ...settings }) {
  const wllama = new Wllama({ default: "stock/wllama.wasm" }, { logger: LoggerWithoutDebug });
  // A site's compat build is the published one. unbraid patches it as it loads.
  wllama.setCompat({ worker: "unbraid/compat/wllama.js", wasm: "unbraid/compat/wllama.wasm" });
  await wllama.loadModel([await (await fetch(model)).blob()], settings);
  return wrap(wllama);
}

export function wrap(wllama) {
  async function timed(create, options) {
    const run = { start: now(), times: [], text: "" };
    const onData = ({ choices: [choice], timings }) => {
      const { content, reasoning_content, tool_calls } = choice?.delta ?? { content: choice?.text };
      if (content || reasoning_content || tool_calls) run.times.push(now());
      run.text += content ?? "";
      run.reason = choice?.finish_reason ?? run.reason;
      run.tokens = timings?.predicted_n ?? run.tokens;
    };
    await create({ ...options, stream: true, onData });
    return JSON.stringify({ ...run, end: now() });
  }

  return {
    chat: (options) => timed((all) => wllama.createChatCompletion(all), JSON.parse(options)),
    raw: (options) => timed((all) => wllama.createCompletion(all), JSON.parse(options)),
    close: () => wllama.exit(),
  };
}
