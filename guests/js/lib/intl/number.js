// Intl.NumberFormat and Intl.PluralRules.

const { unsupported } = load('basics');
const { digitSettings, magnitude, parse, round, shifted } = load('intl/decimal');
const { UNITS, currencyDigits, currencyName, unitName } = load('intl/names');
const { Options, defined, joined, localeOf, part } = load('intl/options');

const COMPACT = {
  short: ['K', 'M', 'B', 'T'],
  long: ['thousand', 'million', 'billion', 'trillion'],
};
const NUMERAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?$/i;

function styleSettings(options) {
  const style = options.choice('style', 'decimal percent currency unit', 'decimal');
  const { currency, unit } = options.given;
  if (style === 'currency') {
    if (currency === undefined)
      throw new TypeError('Currency code is required with currency style.');
    if (!/^[a-z]{3}$/i.test(currency)) throw new RangeError(`Invalid currency code : ${currency}`);
    const currencyDisplay = options.choice(
      'currencyDisplay',
      'symbol narrowSymbol code name',
      'symbol',
    );
    if (!currencyName(currency.toUpperCase(), currencyDisplay)) {
      throw unsupported(`currencyDisplay '${currencyDisplay}' for ${currency}`, RangeError);
    }
    const currencySign = options.choice('currencySign', 'standard accounting', 'standard');
    return { style, currency: currency.toUpperCase(), currencyDisplay, currencySign };
  }
  if (style !== 'unit') return { style };
  if (unit === undefined) throw new TypeError('Unit is required with unit style.');
  if (!UNITS.has(unit)) throw unsupported(`The unit '${unit}'`, RangeError);
  return { style, unit, unitDisplay: options.choice('unitDisplay', 'short narrow long', 'short') };
}

function groupingOf({ useGrouping }, usual) {
  if (useGrouping === undefined) return usual;
  if (useGrouping === true) return 'always';
  return useGrouping && ['min2', 'auto', 'always'].includes(useGrouping)
    ? useGrouping
    : Boolean(useGrouping) && usual;
}

/** The power of ten that the notation takes out of a number of the given magnitude. */
function scaleOf(notation, size) {
  if (notation === 'standard') return 0;
  if (notation === 'scientific') return size;
  const thousands = 3 * Math.floor(size / 3);
  return notation === 'compact' ? Math.min(Math.max(thousands, 0), 12) : thousands;
}

function digitParts({ whole, fraction }, useGrouping) {
  const isGrouped = useGrouping && whole.length > (useGrouping === 'min2' ? 4 : 3);
  const parts = [];
  for (
    let end = isGrouped ? whole.length % 3 || 3 : whole.length, at = 0;
    at < whole.length;
    at = end, end += 3
  ) {
    if (at) parts.push(part('group', ','));
    parts.push(part('integer', whole.slice(at, end)));
  }
  return fraction ? [...parts, part('decimal', '.'), part('fraction', fraction)] : parts;
}

function finiteParts(text, s, isNegative) {
  const decimal = shifted(parse(text), s.style === 'percent' ? 2 : 0);
  let scale = scaleOf(s.notation, magnitude(decimal));
  let rounded = round(shifted(decimal, -scale), s, isNegative);
  // Rounding can carry into the next scale: 999,999 is 1M.
  const carried = rounded.digits ? scaleOf(s.notation, magnitude(rounded) + scale) : scale;
  if (carried !== scale)
    [scale, rounded] = [carried, round(shifted(decimal, -carried), s, isNegative)];

  const parts = digitParts(rounded, s.useGrouping);
  if (s.notation === 'compact' && scale) {
    if (s.compactDisplay === 'long' && s.style !== 'currency') parts.push(part('literal', ' '));
    parts.push(
      part('compact', COMPACT[s.style === 'currency' ? 'short' : s.compactDisplay][scale / 3 - 1]),
    );
  } else if (s.notation === 'scientific' || s.notation === 'engineering') {
    parts.push(part('exponentSeparator', 'E'));
    if (scale < 0) parts.push(part('exponentMinusSign', '-'));
    parts.push(part('exponentInteger', `${Math.abs(scale)}`));
  }
  return {
    parts,
    isZero: !rounded.digits,
    isOne: !scale && rounded.whole === '1' && !rounded.fraction,
  };
}

function signOf(display, isNegative, isZero) {
  if (display === 'never' || (isZero && (display === 'exceptZero' || display === 'negative')))
    return '';
  if (isNegative) return '-';
  return display === 'always' || display === 'exceptZero' ? '+' : '';
}

function partsOf(value, s) {
  const isExact = typeof value === 'bigint' || (typeof value === 'string' && NUMERAL.test(value));
  const number = Number(value);
  const isNegative = number < 0 || Object.is(number, -0);
  const { parts, isZero, isOne } =
    isExact || Number.isFinite(number)
      ? finiteParts(`${isExact ? value : number}`, s, isNegative)
      : {
          parts: [Number.isNaN(number) ? part('nan', 'NaN') : part('infinity', '∞')],
          isZero: Number.isNaN(number),
        };

  if (s.style === 'percent') parts.push(part('percentSign', '%'));
  if (s.style === 'unit') {
    const name = unitName(s.unit, s.unitDisplay, isOne);
    if (s.unitDisplay !== 'narrow' && !/^[°%]/.test(name)) parts.push(part('literal', ' '));
    parts.push(part('unit', name));
  }
  if (s.style === 'currency') {
    const name = part('currency', currencyName(s.currency, s.currencyDisplay, isOne));
    if (s.currencyDisplay === 'name') parts.push(part('literal', ' '), name);
    else if (/[A-Z.]$/.test(name.value) && parts[0].type === 'integer')
      parts.unshift(name, part('literal', '\u00a0'));
    else parts.unshift(name);
  }
  const sign = signOf(s.signDisplay, isNegative, isZero);
  if (sign === '-' && s.currencySign === 'accounting' && s.currencyDisplay !== 'name') {
    return [part('literal', '('), ...parts, part('literal', ')')];
  }
  return sign ? [part(sign === '-' ? 'minusSign' : 'plusSign', sign), ...parts] : parts;
}

class NumberFormat {
  #settings;

  constructor(locales = undefined, given = undefined) {
    const locale = localeOf(locales);
    const options = new Options('Intl.NumberFormat', given);
    const style = styleSettings(options);
    const notation = options.choice(
      'notation',
      'standard scientific engineering compact',
      'standard',
    );
    const isCompact = notation === 'compact';
    const cents = style.currency && currencyDigits(style.currency);
    const [digits, rounding] = digitSettings(
      options,
      cents ?? 0,
      cents ?? (style.style === 'percent' ? 0 : 3),
      isCompact,
    );
    this.#settings = {
      locale,
      numberingSystem: options.only('numberingSystem', 'latn'),
      ...style,
      ...digits,
      useGrouping: groupingOf(options.given, isCompact ? 'min2' : 'auto'),
      notation,
      compactDisplay: isCompact
        ? options.choice('compactDisplay', 'short long', 'short')
        : undefined,
      signDisplay: options.choice('signDisplay', 'auto never always exceptZero negative', 'auto'),
      ...rounding,
    };
  }

  get format() {
    return (value) => joined(partsOf(value, this.#settings));
  }

  formatToParts(value) {
    return partsOf(value, this.#settings);
  }

  resolvedOptions() {
    return defined(this.#settings);
  }
}

class PluralRules {
  #settings;

  constructor(locales = undefined, given = undefined) {
    const options = new Options('Intl.PluralRules', given);
    const type = options.choice('type', 'cardinal ordinal', 'cardinal');
    const pluralCategories = type === 'ordinal' ? ['few', 'one', 'two', 'other'] : ['one', 'other'];
    const [digits, rounding] = digitSettings(options, 0, 3, false);
    this.#settings = { locale: localeOf(locales), type, ...digits, pluralCategories, ...rounding };
  }

  select(value) {
    if (!Number.isFinite(Number(value))) return 'other';
    const { whole, fraction } = round(parse(`${Number(value)}`), this.#settings, value < 0);
    if (this.#settings.type === 'cardinal')
      return Number(whole) === 1 && !fraction ? 'one' : 'other';
    return (
      (!Number(fraction) &&
        whole.at(-2) !== '1' &&
        { 1: 'one', 2: 'two', 3: 'few' }[whole.at(-1)]) ||
      'other'
    );
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

return { NumberFormat, PluralRules };
