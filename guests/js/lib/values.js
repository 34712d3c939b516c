// The rarer conversions that src/values.c leaves to JavaScript.

const { bytesOf } = load('basics');

Object.assign(hooks, {
  bigintFromHex: (hex) => (hex[0] === '-' ? -BigInt(`0x${hex.slice(1)}`) : BigInt(`0x${hex}`)),

  /** A BigInt that fits 64 bits, else its hex digits. */
  integerForWire(whole) {
    const integer = BigInt(whole);
    return BigInt.asIntN(64, integer) === integer ? integer : integer.toString(16);
  },

  mapFromItems(items) {
    const map = new Map();
    for (let i = 0; i < items.length; i += 2) map.set(items[i], items[i + 1]);
    return map;
  },

  /** What stands for an instance in a call to the host. */
  dataOf(object) {
    if (typeof object.toJSON === 'function') return object.toJSON();
    if (Array.isArray(object) || object instanceof Set) return [...object];
    if (object instanceof DataView) return bytesOf(object);
    if (object instanceof Error) return { name: object.name, message: object.message, ...object };
    const kind = Object.prototype.toString.call(object).slice(8, -1);
    if (kind === 'Object' || kind === 'Module') return { ...object };
    const hint = kind === 'Promise' ? ': await it first' : '';
    throw new TypeError(`Cannot send a value of type ${kind} to the host${hint}`);
  },
});
