// Intl.RelativeTimeFormat, Intl.ListFormat and Intl.Segmenter.

const { inflected, pairs } = load('intl/names');
const { NumberFormat } = load('intl/number');
const { Options, joined, localeOf, part } = load('intl/options');

/** The short form, then the narrow one. */
const SPANS = pairs(`
  year:yr.,y; quarter:qtr(s).,q; month:mo.,mo; week:wk.,w; day:day(s),d; hour:hr.,h
  minute:min.,m; second:sec.,s`);

function idiomFor(count, unit, name) {
  if (unit === 'day') return ['yesterday', 'today', 'tomorrow'][count + 1];
  if (unit === 'second') return count === 0 ? 'now' : undefined;
  if (unit === 'hour' || unit === 'minute') return count === 0 ? `this ${unit}` : undefined;
  const word = ['last', 'this', 'next'][count + 1];
  return word && `${word} ${name}`;
}

class RelativeTimeFormat {
  #settings;
  #numbers = new NumberFormat();

  constructor(locales = undefined, given = undefined) {
    const options = new Options('Intl.RelativeTimeFormat', given);
    this.#settings = {
      locale: localeOf(locales),
      style: options.choice('style', 'long short narrow', 'long'),
      numeric: options.choice('numeric', 'always auto', 'always'),
      numberingSystem: options.only('numberingSystem', 'latn'),
    };
  }

  formatToParts(value, givenUnit) {
    const [count, unit] = [Number(value), `${givenUnit}`.replace(/s$/, '')];
    if (!Number.isFinite(count))
      throw new RangeError(`Value need to be finite number, not ${count}`);
    if (!SPANS.has(unit)) throw new RangeError(`Invalid unit argument for format() '${givenUnit}'`);
    const { style, numeric } = this.#settings;
    const [short, narrow] = SPANS.get(unit).split(',');
    const idiom =
      numeric === 'auto' && idiomFor(count, unit, style === 'long' ? unit : inflected(short, true));
    if (idiom) return [part('literal', idiom)];
    const digits = this.#numbers.formatToParts(Math.abs(count)).map((each) => ({ ...each, unit }));
    const name = inflected(
      { long: ` ${unit}(s)`, short: ` ${short}`, narrow }[style],
      joined(digits) === '1',
    );
    if (count < 0 || Object.is(count, -0)) return [...digits, part('literal', `${name} ago`)];
    return [part('literal', 'in '), ...digits, part('literal', name)];
  }

  format(value, unit) {
    return joined(this.formatToParts(value, unit));
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

class ListFormat {
  #settings;

  constructor(locales = undefined, given = undefined) {
    const options = new Options('Intl.ListFormat', given);
    this.#settings = {
      locale: localeOf(locales),
      type: options.choice('type', 'conjunction disjunction unit', 'conjunction'),
      style: options.choice('style', 'long short narrow', 'long'),
    };
  }

  formatToParts(list = []) {
    const { type, style } = this.#settings;
    const items = [...list];
    const word =
      type === 'disjunction' ? 'or' : type === 'conjunction' && { long: 'and', short: '&' }[style];
    const between = type === 'unit' && style === 'narrow' ? ' ' : ', ';
    const last = word ? `${items.length > 2 ? ',' : ''} ${word} ` : between;
    return items.flatMap((item, i) => {
      if (typeof item !== 'string')
        throw new TypeError(`Iterable yielded ${item} which is not a string`);
      const joint = i ? [part('literal', i === items.length - 1 ? last : between)] : [];
      return [...joint, part('element', item)];
    });
  }

  format(list) {
    return joined(this.formatToParts(list));
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

// Unicode's rules for graphemes, less those for conjuncts and for Hangul spelt in jamo.
const EXTENDER = String.raw`[\p{Grapheme_Extend}\p{Mc}\p{Emoji_Modifier}]`;
const PICTURE = String.raw`\p{Extended_Pictographic}`;
const GRAPHEME = new RegExp(
  String.raw`\r\n|\p{Cc}|(?:\p{Regional_Indicator}{2}|${PICTURE}(?:${EXTENDER}*\u200d${PICTURE})*|.)(?:${EXTENDER}|\u200d)*`,
  'gsu',
);

class Segmenter {
  #settings;

  constructor(locales = undefined, given = undefined) {
    const granularity = new Options('Intl.Segmenter', given).only('granularity', 'grapheme');
    this.#settings = { locale: localeOf(locales), granularity };
  }

  segment(text) {
    const all = () =>
      `${text}`
        .matchAll(GRAPHEME)
        .map(({ 0: segment, index, input }) => ({ segment, index, input }));
    return {
      [Symbol.iterator]: all,
      containing: (at = 0) =>
        all().find(({ segment, index }) => at >= index && at < index + segment.length),
    };
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

return { ListFormat, RelativeTimeFormat, Segmenter };
