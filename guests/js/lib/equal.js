// Deep equality, as assert and util judge it.

const { bytesOf, isBuffer, isObject } = load('basics');

const tagOf = (value) => Object.prototype.toString.call(value);
const BOXES = ['Number', 'String', 'Boolean', 'BigInt', 'Symbol', 'Date'];

class Comparison {
  /** The pairs being compared, which a cycle may take as equal. */
  assumed = new Map();

  constructor(isStrict) {
    this.isStrict = isStrict;
  }

  equal(a, b) {
    if (!isObject(a) || !isObject(b) || typeof a === 'function' || a === b) {
      if (this.isStrict || isObject(a) || isObject(b)) return Object.is(a, b);
      return a == b || Object.is(a, b);
    }
    if (tagOf(a) !== tagOf(b)) return false;
    if (this.isStrict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    const outer = this.assumed.get(a);
    if (outer?.includes(b)) return true;
    this.assumed.set(a, [...(outer ?? []), b]);
    const result = this.contents(a, b) && this.properties(a, b);
    this.assumed.set(a, outer);
    return result;
  }

  contents(a, b) {
    const kind = native.classOf(a);
    if (Array.isArray(a)) return a.length === b.length;
    if (BOXES.includes(kind)) return Object.is(a.valueOf(), b.valueOf());
    if (kind === 'RegExp') return `${a}` === `${b}` && a.lastIndex === b.lastIndex;
    if (isBuffer(a) || kind === 'DataView') return bytesOf(a).toHex() === bytesOf(b).toHex();
    if (kind === 'Map' || kind === 'Set') return a.size === b.size && this.members(a, b);
    if (tagOf(a) === '[object URL]') return a.href === b.href;
    if (!(a instanceof Error)) return true;
    return ['name', 'message', 'cause', 'errors'].every((key) => this.equal(a[key], b[key]));
  }

  /** Pairs off the entries of two Maps or Sets. */
  members(a, b) {
    const isShared = (key) => a.has(key) && b.has(key) && this.equal(a.get?.(key), b.get?.(key));
    const [left, right] = [a, b].map((each) =>
      [...each.entries()].filter(([key]) => !isShared(key)),
    );
    return left.every((entry) => {
      const at = right.findIndex((other) => this.equal(entry, other));
      return at >= 0 && right.splice(at, 1);
    });
  }

  properties(a, b) {
    const isListed = (value, key) => Object.prototype.propertyIsEnumerable.call(value, key);
    const keysOf = (value) =>
      this.isStrict
        ? Reflect.ownKeys(value).filter((key) => isListed(value, key))
        : Object.keys(value);
    const keys = keysOf(a);
    return (
      keys.length === keysOf(b).length &&
      keys.every((key) => isListed(b, key) && this.equal(a[key], b[key]))
    );
  }
}

return {
  isDeepEqual: (a, b) => new Comparison(false).equal(a, b),
  isDeepStrictEqual: (a, b) => new Comparison(true).equal(a, b),
};
