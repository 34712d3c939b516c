// What the classes of Intl share: reading options, and cutting ICU's text into parts.

const { tag } = load('basics');

class Options {
  constructor(owner, given) {
    if (given === null) throw new TypeError(`Intl.${owner} called on null or undefined`);
    this.owner = owner;
    this.given = given ?? {};
  }

  /** One of the words of `allowed`. */
  choice(name, allowed, usual) {
    const value = this.given[name];
    if (value === undefined) return usual;
    if (allowed.split(' ').includes(`${value}`)) return `${value}`;
    throw new RangeError(
      `Value ${value} out of range for Intl.${this.owner} options property ${name}`,
    );
  }

  integer(name, lowest, highest, usual) {
    const value = this.given[name];
    if (value === undefined) return usual;
    if (value >= lowest && value <= highest) return Math.floor(value);
    throw new RangeError(`${name} value is out of range.`);
  }
}

/** ICU's numbers for these are their places. */
const WIDTHS = 'long short narrow';
const placeIn = (words, word) => words.split(' ').indexOf(word);

/** Cuts text by its fields, of which the innermost counts. `typeOf` may leave one out. */
function partsOf([text, ...fields], typeOf) {
  const SPAN = 0x1000;
  const cuts = new Set([0, text.length, ...fields.flatMap((field) => field.slice(2))]);
  const places = [...cuts].sort((a, b) => a - b);
  const bySize = fields.toSorted((a, b) => a[3] - a[2] - (b[3] - b[2]));
  return places.slice(1).map((end, i) => {
    const value = text.slice(places[i], end);
    const around = bySize.filter((field) => field[2] <= places[i] && end <= field[3]);
    const types = around.map(
      ([category, field]) => category < SPAN && typeOf(field, value, category),
    );
    const part = { type: types.find(Boolean) ?? 'literal', value };
    if (!fields.some(([category]) => category >= SPAN)) return part;
    const side = around.find(([category]) => category >= SPAN)?.[1];
    return { ...part, source: ['startRange', 'endRange'][side] ?? 'shared' };
  });
}

const defined = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));

/** The oldest classes are also callable without `new`. */
function published(type, isCallable) {
  tag(type, `Intl.${type.name}`);
  return isCallable ? new Proxy(type, { apply: (Type, _, values) => new Type(...values) }) : type;
}

/** A function that keeps its latest results, since ICU's objects are slow to make. */
function remembered(make) {
  const MOST = 64;
  const known = new Map();
  return (...values) => {
    const key = values.join('\0');
    if (known.size >= MOST && !known.has(key)) known.clear();
    return known.getOrInsertComputed(key, () => make(...values));
  };
}

return { Options, WIDTHS, defined, partsOf, placeIn, published, remembered };
