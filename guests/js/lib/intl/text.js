// Intl's classes for sorting and cutting text, and for lists, spans of time and names.

const { patternsOf } = load('intl/date');
const { chooseLocale, getCanonicalLocales, numberingSystemOf, tagWith } = load('intl/locale');
const { numberType } = load('intl/number');
const { Options, WIDTHS, defined, partsOf, placeIn, remembered } = load('intl/options');
const { icu } = native;

const openCollator = remembered(icu.openCollator);
const openSpans = remembered(icu.openSpans);

class Collator {
  #settings;
  #handle;
  #compare = (first, second) => icu.compare(this.#handle, first, second);

  constructor(locales = undefined, given = undefined) {
    const options = new Options('Collator', given);
    options.choice('caseFirst', 'upper lower false');
    const { base, locale, keywords } = chooseLocale(locales, options, ['co', 'kf', 'kn']);
    const usage = options.choice('usage', 'sort search', 'sort');
    const sensitivity = options.choice('sensitivity', 'base accent case variant', 'variant');
    const ignorePunctuation = Boolean(options.given.ignorePunctuation);
    const { co: collation = 'default', kn, kf: caseFirst = 'false' } = keywords;
    this.#settings = {
      locale,
      usage,
      sensitivity,
      ignorePunctuation,
      collation,
      numeric: kn === 'true',
      caseFirst,
    };
    this.#handle = openCollator(
      tagWith(base, {
        ...keywords,
        co: usage === 'search' ? usage : keywords.co,
        ka: ignorePunctuation ? 'shifted' : undefined,
        kc: sensitivity === 'case',
        kk: true,
        ks: `level${{ accent: 2, variant: 3 }[sensitivity] ?? 1}`,
      }),
    );
  }

  get compare() {
    return this.#compare;
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

class Segmenter {
  #settings;

  constructor(locales = undefined, given = undefined) {
    const options = new Options('Segmenter', given);
    const granularity = options.choice('granularity', 'grapheme word sentence', 'grapheme');
    this.#settings = { locale: chooseLocale(locales, options).locale, granularity };
  }

  segment(text) {
    const { locale, granularity } = this.#settings;
    const input = `${text}`;
    const ends = icu.segmentEnds(
      locale,
      placeIn('grapheme word line sentence', granularity),
      input,
    );
    const segmentAt = (i) => {
      const index = Math.abs(ends[i - 1] ?? 0);
      const found = { segment: input.slice(index, Math.abs(ends[i])), index, input };
      return granularity === 'word' ? { ...found, isWordLike: ends[i] < 0 } : found;
    };
    return {
      [Symbol.iterator]: () => ends.keys().map(segmentAt),
      containing: (at = 0) =>
        at >= 0 && at < input.length
          ? segmentAt(ends.findIndex((end) => at < Math.abs(end)))
          : undefined,
    };
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

class ListFormat {
  static #TYPES = 'conjunction disjunction unit';
  #settings;

  constructor(locales = undefined, given = undefined) {
    const options = new Options('ListFormat', given);
    this.#settings = {
      locale: chooseLocale(locales, options).locale,
      type: options.choice('type', ListFormat.#TYPES, 'conjunction'),
      style: options.choice('style', WIDTHS, 'long'),
    };
  }

  #write([...items]) {
    for (const item of items) {
      if (typeof item !== 'string')
        throw new TypeError(`Iterable yielded ${item} which is not a string`);
    }
    const { locale, type, style } = this.#settings;
    return icu.formatList(locale, placeIn(ListFormat.#TYPES, type), placeIn(WIDTHS, style), items);
  }

  format(list = []) {
    return this.#write(list)[0];
  }

  formatToParts(list = []) {
    const parts = partsOf(this.#write(list), (field) => field === 1 && 'element');
    return parts.map(({ type, value }) => ({ type, value }));
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

class RelativeTimeFormat {
  #settings;
  #handle;

  constructor(locales = undefined, given = undefined) {
    const options = new Options('RelativeTimeFormat', given);
    const { locale, full } = chooseLocale(locales, options, ['nu']);
    const style = options.choice('style', WIDTHS, 'long');
    const numeric = options.choice('numeric', 'always auto', 'always');
    this.#settings = { locale, style, numeric, numberingSystem: numberingSystemOf(full) };
    this.#handle = openSpans(full, placeIn(WIDTHS, style));
  }

  #write(value, unit) {
    if (!Number.isFinite(+value))
      throw new RangeError(
        'Value need to be finite number for Intl.RelativeTimeFormat.prototype.format()',
      );
    const place = placeIn(
      'year quarter month week day hour minute second',
      `${unit}`.replace(/s$/, ''),
    );
    if (place < 0) throw new RangeError(`Invalid unit argument for format() '${unit}'`);
    return icu.formatSpan(this.#handle, value, place, this.#settings.numeric === 'auto');
  }

  format(value, unit) {
    return this.#write(value, unit)[0];
  }

  formatToParts(value, unit) {
    const NUMBER = 2;
    const [text, ...fields] = this.#write(value, unit);
    const parts = partsOf([text, ...fields.filter(([category]) => category === NUMBER)], (field) =>
      numberType(field),
    );
    return parts.map((part) =>
      part.type === 'literal' ? part : { ...part, unit: `${unit}`.replace(/s$/, '') },
    );
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

const CODES = { region: /^([a-z]{2}|\d{3})$/i, script: /^[a-z]{4}$/i, currency: /^[a-z]{3}$/i };
/** In ICU's order, with a dash for those that Intl lacks. */
const DATE_FIELDS =
  'era year quarter month weekOfYear - weekday - - day dayPeriod hour minute second - timeZoneName';

class DisplayNames {
  #settings;

  constructor(locales, given) {
    const options = new Options('DisplayNames', given);
    const type = options.choice('type', 'language region script currency calendar dateTimeField');
    if (!type) throw new TypeError('invalid_argument');
    this.#settings = {
      locale: chooseLocale(locales, options).locale,
      style: options.choice('style', WIDTHS, 'long'),
      type,
      fallback: options.choice('fallback', 'code none', 'code'),
      languageDisplay:
        type === 'language'
          ? options.choice('languageDisplay', 'dialect standard', 'dialect')
          : undefined,
    };
  }

  of(given) {
    const { locale, style, type, fallback, languageDisplay } = this.#settings;
    let code = `${given}`;
    const field = placeIn(DATE_FIELDS, code);
    if (type === 'dateTimeField' ? field < 0 : CODES[type]?.test(code) === false)
      throw new RangeError('invalid_argument');
    if (type === 'dateTimeField')
      return icu.fieldName(patternsOf(locale), field, placeIn(WIDTHS, style));
    if (type === 'language') [code] = getCanonicalLocales(code);
    if (type === 'region' || type === 'currency') code = code.toUpperCase();
    const kind = placeIn(
      'dialect standard region script currency calendar',
      languageDisplay ?? type,
    );
    const id = code === 'gregory' ? 'gregorian' : code;
    return (
      icu.displayName(locale, placeIn(WIDTHS, style), kind, id) ||
      (fallback === 'code' ? code : undefined)
    );
  }

  resolvedOptions() {
    return defined(this.#settings);
  }
}

return { Collator, DisplayNames, ListFormat, RelativeTimeFormat, Segmenter };
