// Intl.NumberFormat and Intl.PluralRules, whose options become ICU's number skeletons.

const { chooseLocale, numberingSystemOf } = load('intl/locale');
const { Options, defined, partsOf, remembered } = load('intl/options');
const { icu } = native;

const UNITS =
  `acre bit byte celsius centimeter day degree fahrenheit fluid-ounce foot gallon gigabit
  gigabyte gram hectare hour inch kilobit kilobyte kilogram kilometer liter megabit megabyte meter
  microsecond mile mile-scandinavian milliliter millimeter millisecond minute month nanosecond ounce
  percent petabyte pound second stone terabit terabyte week yard year`.split(/\s+/);
const NUMERAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?$/i;
const FIELDS = `integer fraction decimal exponentSeparator exponentMinusSign exponentInteger group
  currency percentSign permille sign unit compact approximatelySign`.split(/\s+/);

// By an option's value, ICU's word for it.
const ROUNDING = {
  ...{ ceil: 'ceiling', floor: 'floor', expand: 'up', trunc: 'down', halfCeil: 'half-ceiling' },
  ...{
    halfFloor: 'half-floor',
    halfExpand: 'half-up',
    halfTrunc: 'half-down',
    halfEven: 'half-even',
  },
};
const WIDTH = {
  symbol: 'short',
  narrowSymbol: 'narrow',
  code: 'iso-code',
  name: 'full-name',
  long: 'full-name',
};
const GROUPING = { false: 'off', min2: 'min2', auto: 'auto', always: 'on-aligned' };

const openNumbers = remembered(icu.openNumbers);

function styleSettings(options) {
  const style = options.choice('style', 'decimal percent currency unit', 'decimal');
  const { currency, unit } = options.given;
  if (currency !== undefined && !/^[a-z]{3}$/i.test(currency))
    throw new RangeError(`Invalid currency code : ${currency}`);
  if (style === 'currency') {
    if (currency === undefined)
      throw new TypeError('Currency code is required with currency style.');
    return {
      style,
      currency: `${currency}`.toUpperCase(),
      currencyDisplay: options.choice('currencyDisplay', 'symbol narrowSymbol code name', 'symbol'),
      currencySign: options.choice('currencySign', 'standard accounting', 'standard'),
    };
  }
  if (style !== 'unit') return { style };
  if (unit === undefined) throw new TypeError('Unit is required with unit style.');
  if (!`${unit}`.split('-per-').every((each, i) => i < 2 && UNITS.includes(each))) {
    throw new RangeError(`Invalid unit argument for Intl.NumberFormat() '${unit}'`);
  }
  return { style, unit, unitDisplay: options.choice('unitDisplay', 'short narrow long', 'short') };
}

/** Two sets of settings, which resolvedOptions() lists apart. */
function digitSettings(options, usualLeast, usualMost, isCompact) {
  const s = { minimumIntegerDigits: options.integer('minimumIntegerDigits', 1, 21, 1) };
  const least = options.integer('minimumFractionDigits', 0, 20);
  const most = options.integer('maximumFractionDigits', least ?? 0, 20);
  const leastSignificant = options.integer('minimumSignificantDigits', 1, 21);
  const mostSignificant = options.integer('maximumSignificantDigits', leastSignificant ?? 1, 21);
  const hasSignificant = (leastSignificant ?? mostSignificant) !== undefined;
  const roundingIncrement = options.integer('roundingIncrement', 1, 5000, 1);
  if (roundingIncrement > 1) usualMost = usualLeast;
  let priority = options.choice('roundingPriority', 'auto morePrecision lessPrecision', 'auto');
  const isUsualCompact =
    isCompact && priority === 'auto' && !hasSignificant && (least ?? most) === undefined;
  if (isUsualCompact) [priority, usualLeast, usualMost] = ['morePrecision', 0, 0];
  if (!hasSignificant || priority !== 'auto') {
    s.minimumFractionDigits = least ?? Math.min(usualLeast, most ?? Infinity);
    s.maximumFractionDigits = most ?? Math.max(usualMost, s.minimumFractionDigits);
  }
  if (hasSignificant || priority !== 'auto') {
    s.minimumSignificantDigits = leastSignificant ?? 1;
    s.maximumSignificantDigits = mostSignificant ?? (isUsualCompact ? 2 : 21);
  }
  const roundingMode = options.choice(
    'roundingMode',
    Object.keys(ROUNDING).join(' '),
    'halfExpand',
  );
  const trailingZeroDisplay = options.choice('trailingZeroDisplay', 'auto stripIfInteger', 'auto');
  return [s, { roundingMode, roundingIncrement, trailingZeroDisplay, roundingPriority: priority }];
}

function digitSkeleton(s) {
  const places = s.maximumFractionDigits;
  const fraction = `.${'0'.repeat(s.minimumFractionDigits).padEnd(places, '#')}`;
  const significant = '@'
    .repeat(s.minimumSignificantDigits)
    .padEnd(s.maximumSignificantDigits, '#');
  let precision = significant || fraction;
  if (s.roundingPriority !== 'auto') {
    precision = `${fraction}/${significant}${s.roundingPriority === 'morePrecision' ? 'r' : 's'}`;
  } else if (s.roundingIncrement > 1) {
    precision = `precision-increment/${(s.roundingIncrement / 10 ** places).toFixed(places)}`;
  }
  if (s.trailingZeroDisplay !== 'auto') precision += '/w';
  return `${precision} rounding-mode-${ROUNDING[s.roundingMode]} integer-width/*${'0'.repeat(s.minimumIntegerDigits)}`;
}

function skeletonOf(s) {
  const width = s.currencyDisplay ?? s.unitDisplay;
  const isAccounting = s.currencySign === 'accounting' && s.signDisplay !== 'never';
  const sign = `sign${isAccounting ? '-accounting' : ''}-${s.signDisplay.replace('Z', '-z')}`;
  const words = [
    digitSkeleton(s),
    { percent: 'percent scale/100', currency: `currency/${s.currency}`, unit: `unit/${s.unit}` }[
      s.style
    ],
    width && `unit-width-${WIDTH[width] ?? width}`,
    { standard: '', compact: `compact-${s.compactDisplay}` }[s.notation] ?? s.notation,
    `group-${GROUPING[s.useGrouping]}`,
    sign.replace('accounting-auto', 'accounting'),
  ];
  return words.filter(Boolean).join(' ');
}

function groupingOf({ useGrouping }, usual) {
  if (useGrouping === undefined) return usual;
  if (useGrouping === true) return 'always';
  return ['min2', 'auto', 'always'].includes(useGrouping)
    ? useGrouping
    : Boolean(useGrouping) && usual;
}

/** A BigInt and a numeral keep all their digits. */
function exact(value) {
  if (typeof value === 'bigint') return `${value}`;
  return typeof value === 'string' && NUMERAL.test(value) ? value : Number(value);
}

function numberType(field, text, value) {
  if (FIELDS[field] === 'sign') return text.includes('+') ? 'plusSign' : 'minusSign';
  if (field > 0 || typeof value !== 'number' || Number.isFinite(value)) return FIELDS[field];
  return Number.isNaN(value) ? 'nan' : 'infinity';
}

class NumberFormat {
  #settings;
  #tag;
  #handle;
  #format = (value) => icu.formatNumber(this.#handle, exact(value), false);

  constructor(locales = undefined, given = undefined) {
    const options = new Options('NumberFormat', given);
    const { locale, full } = chooseLocale(locales, options, ['nu']);
    const style = styleSettings(options);
    const notation = options.choice(
      'notation',
      'standard scientific engineering compact',
      'standard',
    );
    const isCompact = notation === 'compact';
    const cents = style.currency && icu.currencyDigits(style.currency);
    const usualMost = cents ?? (style.style === 'percent' ? 0 : 3);
    const [digits, rounding] = digitSettings(options, cents ?? 0, usualMost, isCompact);
    this.#settings = {
      ...{ locale, numberingSystem: numberingSystemOf(full), ...style, ...digits },
      useGrouping: groupingOf(options.given, isCompact ? 'min2' : 'auto'),
      notation,
      compactDisplay: isCompact
        ? options.choice('compactDisplay', 'short long', 'short')
        : undefined,
      signDisplay: options.choice('signDisplay', 'auto never always exceptZero negative', 'auto'),
      ...rounding,
    };
    this.#tag = full;
    this.#handle = openNumbers(full, skeletonOf(this.#settings));
  }

  get format() {
    return this.#format;
  }

  formatToParts(given) {
    const value = exact(given);
    return partsOf(icu.formatNumber(this.#handle, value, true), (field, text) =>
      this.#settings.unit && FIELDS[field] === 'percentSign'
        ? 'unit'
        : numberType(field, text, value),
    );
  }

  #range(start, end) {
    if (start === undefined || end === undefined)
      throw new TypeError('A range needs a start and an end');
    if ([start, end].map(Number).some(Number.isNaN)) throw new RangeError('Invalid range: NaN');
    return icu.formatNumberRange(this.#tag, skeletonOf(this.#settings), Number(start), Number(end));
  }

  formatRange(start, end) {
    return this.#range(start, end)[0];
  }

  formatRangeToParts(start, end) {
    const parts = partsOf(this.#range(start, end), (field, text) => numberType(field, text));
    return parts.map((part) => ({ ...part, source: part.source ?? 'shared' }));
  }

  resolvedOptions() {
    return defined(this.#settings);
  }
}

class PluralRules {
  #settings;
  #rules;
  #numbers;

  constructor(locales = undefined, given = undefined) {
    const options = new Options('PluralRules', given);
    const { locale } = chooseLocale(locales, options);
    const type = options.choice('type', 'cardinal ordinal', 'cardinal');
    const [digits, rounding] = digitSettings(options, 0, 3, false);
    this.#rules = icu.openPlurals(locale, type === 'ordinal');
    const pluralCategories = icu.pluralCategories(this.#rules).sort();
    this.#settings = { locale, type, ...digits, pluralCategories, ...rounding };
    this.#numbers = openNumbers(locale, digitSkeleton(this.#settings));
  }

  select(value) {
    return icu.selectPlural(this.#rules, this.#numbers, value);
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

return { NumberFormat, PluralRules, UNITS, numberType };
