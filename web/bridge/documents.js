// An index's records in IndexedDB, each under [source, digest]. Records are handled a few at a
// time, so that the page is never held, but all are read or written in one transaction.

const STORE = "records";
const CHARACTERS_AT_ONCE = 100_000;

// `work` makes requests, and may return the one whose result is wanted.
async function transact(name, mode, work) {
  const database = await new Promise((resolve, reject) => {
    const opening = indexedDB.open(name, 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  const transaction = database.transaction(STORE, mode);
  database.close(); // This waits for the transaction.
  return new Promise((resolve, reject) => {
    transaction.onabort = () => reject(transaction.error);
    try {
      const request = work(transaction.objectStore(STORE));
      transaction.oncomplete = () => resolve(request?.result);
    } catch (error) {
      transaction.abort();
      reject(error);
    }
  });
}

export async function sources({ database }) {
  const keys = await transact(database, "readonly", (store) => store.getAllKeys());
  return [...new Set(keys.map(([source]) => source))];
}

export const clear = ({ database }) => transact(database, "readwrite", (store) => store.clear());

export async function read({ database }, { leave }) {
  const records = [];
  await transact(database, "readonly", (store) => {
    store.openCursor().onsuccess = ({ target: { result: cursor } }) => {
      if (cursor) records.push(cursor.value);
      cursor?.continue();
    };
  });
  leave(records.reverse());
}

export function take(_, context, records) {
  const taken = [];
  for (let size = 0; records.length && size < CHARACTERS_AT_ONCE; size += taken.at(-1).length) {
    taken.push(records.pop());
  }
  return taken;
}

export const begin = (_, { leave }) => leave(new Map());

export function stage({ digest, record }, context, staged) {
  staged.set(digest, record);
}

export async function write({ database, source, replace }, context, staged = []) {
  await transact(database, "readwrite", (store) => {
    // An array sorts after every string.
    if (replace) store.delete(IDBKeyRange.bound([source], [source, []]));
    const rest = staged.entries();
    (function putNext() {
      const [digest, record] = rest.next().value ?? [];
      if (record) store.put(record, [source, digest]).onsuccess = putNext;
    })();
  });
}

// Waits behind all that the page has to do. Pyodide's sleep(0) can be woken by an older message of
// its own, and so starves timers; a timer would wait a second in a hidden tab.
export const pause = () =>
  new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
