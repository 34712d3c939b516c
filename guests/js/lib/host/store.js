// `store`: the host's object store. Its calls block, as those of fs do, so `await` is optional.

const { bytesOf } = load('basics');
const { Buffer } = load('buffer');
const { errorFrom } = load('host/tools');

function call(verb, key, more) {
  if (typeof key !== 'string') throw new TypeError(`A key must be a string, not ${typeof key}`);
  const id = native.startCall({ kind: 'store', verb, key, ...more });
  const { value, error } = native.awaitAnswer(id, Infinity);
  if (error) throw errorFrom(error, native.frames());
  return value;
}

function bytesFrom(data) {
  if (typeof data === 'string') return bytesOf(Buffer.from(data));
  if (ArrayBuffer.isView(data) || data instanceof ArrayBuffer) return bytesOf(data);
  throw new TypeError('A value must be a string or bytes; JSON.stringify() makes one of an object');
}

const store = {
  get(key) {
    const bytes = call('get', key);
    return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  },
  put(key, data) {
    call('put', key, { value: bytesFrom(data) });
  },
  list: (prefix = '') => call('list', prefix),
};

return { store };
