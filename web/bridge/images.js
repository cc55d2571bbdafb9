// Decodes and draws images. Python checks the limits first.

// Takes a file and gives a JPEG, both as base64. The browser turns an image by its EXIF.
export async function redraw({ data, side, quality }) {
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const image = await createImageBitmap(new Blob([bytes]));
  const scale = Math.min(side / Math.max(image.width, image.height), 1);
  const [width, height] = [image.width, image.height].map((length) => Math.max(Math.round(length * scale), 1));
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, width, height);
  image.close();
  const jpeg = await (await canvas.convertToBlob({ type: "image/jpeg", quality: quality / 100 })).arrayBuffer();
  return btoa(Array.from(new Uint8Array(jpeg), (byte) => String.fromCharCode(byte)).join(""));
}

// Leaves the file as a blob. It stops once it has more than `most` bytes, or has heard nothing for `seconds`.
export async function download({ url, most, seconds }, { signal, leave }) {
  const ended = new AbortController();
  const heard = (waiting) => {
    const timer = setTimeout(() => ended.abort(new Error("it did not answer")), seconds * 1000);
    return waiting.finally(() => clearTimeout(timer));
  };
  const options = { signal: AbortSignal.any([signal, ended.signal]), referrerPolicy: "no-referrer" };
  const response = await heard(fetch(url, options));
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const reader = response.body.getReader();
  const pieces = [];
  for (let size = 0, read; size <= most && !(read = await heard(reader.read())).done; size += read.value.length) {
    pieces.push(read.value);
  }
  ended.abort();
  leave(new Blob(pieces));
}
