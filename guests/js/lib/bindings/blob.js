// The bytes of a Blob, which are always at hand.

const { bytesOf, joinBytes } = load('basics');

class Content {
  #bytes;
  /** The sizes of the parts that it was made of, which are also a stream's chunks. */
  #sizes;

  constructor(bytes, sizes = [bytes.length]) {
    this.#bytes = bytes;
    this.#sizes = sizes;
  }

  get bytes() {
    return this.#bytes;
  }

  slice(start, end) {
    return new Content(this.#bytes.subarray(start, end));
  }

  getReader() {
    let [index, at] = [0, 0];
    const next = () => this.#bytes.slice(at, (at += this.#sizes[index++])).buffer;
    return { pull: (take) => (index < this.#sizes.length ? take(1, next()) : take(0)) };
  }
}

const registered = new Map();

return {
  concat: (buffers) => joinBytes(buffers.map((buffer) => bytesOf(buffer))).buffer,
  createBlob(sources) {
    const parts = sources.map((source) => source.bytes ?? source);
    return new Content(joinBytes(parts), parts.map(({ length }) => length));
  },
  createBlobFromFilePath(path) {
    const bytes = bytesOf(load('fs').readFileSync(path));
    return [new Content(bytes), bytes.length];
  },
  getDataObject: (id) => registered.get(id),
  revokeObjectURL: (url) => void registered.delete(url.split(':').at(-1)),
  storeDataObject: (id, ...parts) => void registered.set(id, parts),
};
