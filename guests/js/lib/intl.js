// Intl, and the toLocale methods that stand on it. ICU does the work, through src/intl.c.

const { hidden, tag } = load('basics');
const { DateTimeFormat, WANTS, zoneComment } = load('intl/date');
const { local } = load('intl/local');
const { KEYS, Locale, getCanonicalLocales, supportedLocalesOf } = load('intl/locale');
const { NumberFormat, PluralRules, UNITS } = load('intl/number');
const { published } = load('intl/options');
const { Collator, ...others } = load('intl/text');
const { icu } = native;

const VALUES = {
  calendar: () => KEYS.ca[1],
  collation: () => KEYS.co[1],
  currency: icu.currencies,
  numberingSystem: () => KEYS.nu[1],
  timeZone: icu.zones,
  unit: () => UNITS,
};

function supportedValuesOf(key) {
  if (!Object.hasOwn(VALUES, key)) throw new RangeError(`Invalid key : ${key}`);
  return VALUES[key]().toSorted();
}

const Intl = hidden({}, { Locale: published(Locale), getCanonicalLocales, supportedValuesOf });
const callable = [Collator, DateTimeFormat, NumberFormat];
for (const type of [...callable, PluralRules, ...Object.values(others)]) {
  hidden(type, { supportedLocalesOf });
  hidden(Intl, { [type.name]: published(type, callable.includes(type)) });
}
tag({ prototype: Intl }, 'Intl');

/** Makes a `Type` for given arguments, and keeps the latest: a loop mostly repeats its own. */
function maker(Type, ...rest) {
  let usual = new Type(undefined, undefined, ...rest);
  let { version } = local;
  let latest = {};
  return (locales, options) => {
    if (locales === undefined && options === undefined) {
      if (version === local.version) return usual;
      usual = new Type(undefined, undefined, ...rest);
      version = local.version;
      return usual;
    }
    let key = `${local.version}\0${locales}`;
    for (const name in options) key += `\0${name}:${typeof options[name]}:${options[name]}`;
    if (key !== latest.key) latest = { key, made: new Type(locales, options, ...rest) };
    return latest.made;
  };
}

const numberFormat = maker(NumberFormat);
for (const { prototype } of [Number, BigInt]) {
  const { valueOf } = prototype;
  hidden(prototype, {
    toLocaleString(locales = undefined, options = undefined) {
      return numberFormat(locales, options).format(valueOf.call(this));
    },
  });
}

const { getTime, toString, toTimeString } = Date.prototype;
const isValid = (date) => !Number.isNaN(getTime.call(date));
const METHODS = {
  toLocaleString: WANTS.both,
  toLocaleDateString: WANTS.date,
  toLocaleTimeString: WANTS.time,
};
for (const [name, wants] of Object.entries(METHODS)) {
  const dateFormat = maker(DateTimeFormat, wants);
  hidden(Date.prototype, {
    [name](locales = undefined, options = undefined) {
      return isValid(this) ? dateFormat(locales, options).format(this) : 'Invalid Date';
    },
  });
}
for (const method of [toString, toTimeString]) {
  hidden(Date.prototype, {
    [method.name]() {
      const text = method.call(this);
      return isValid(this) ? `${text} (${zoneComment(getTime.call(this))})` : text;
    },
  });
}

const collator = maker(Collator);
let usual = collator().compare;
let usualVersion = local.version;
const caseLocale = (locales) => getCanonicalLocales(locales)[0] ?? local.locale;
hidden(String.prototype, {
  localeCompare(other, locales = undefined, options = undefined) {
    if (locales !== undefined || options !== undefined) return collator(locales, options).compare(this, other);
    if (usualVersion !== local.version) [usual, usualVersion] = [collator().compare, local.version];
    return usual(this, other);
  },
  toLocaleLowerCase(locales = undefined) {
    return icu.changeCase(caseLocale(locales), this, false);
  },
  toLocaleUpperCase(locales = undefined) {
    return icu.changeCase(caseLocale(locales), this, true);
  },
});

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  hidden(prototype, {
    toLocaleString(locales = undefined, options = undefined) {
      return Array.from(this, (item) => item?.toLocaleString(locales, options) ?? '').join();
    },
  });
}

// What most programs use is read and made once, for the golden image.
for (const locales of [undefined, 'en-US']) {
  for (const name of Object.keys(METHODS)) new Date(0)[name](locales);
  for (const month of ['long', 'short']) {
    for (const year of ['numeric', undefined]) {
      new Date(0).toLocaleDateString(locales, { year, month, day: 'numeric' });
    }
  }
}
// ICU compiles a format of numbers on its third use.
for (const number of [1, 2, 3, 4]) {
  number.toLocaleString();
  number.toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  number.toLocaleString('en-US', { style: 'currency', currency: 'USD' });
}

return { Intl };
