// Intl for American English, and the toLocale methods that stand on it.

const { hidden, tag } = load('basics');
const { Collator } = load('intl/collator');
const { DateTimeFormat, WANTS } = load('intl/date');
const { local } = load('intl/local');
const { NumberFormat, PluralRules } = load('intl/number');
const { localeOf, published } = load('intl/options');
const { zoneComment } = load('intl/zones');

const Intl = {};
for (const type of [
  Collator,
  DateTimeFormat,
  NumberFormat,
  PluralRules,
  ...Object.values(load('intl/phrases')),
]) {
  hidden(Intl, { [type.name]: published(type) });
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
      return isValid(this) ? `${text} (${zoneComment(local.zone, getTime.call(this))})` : text;
    },
  });
}

const collator = maker(Collator);
hidden(String.prototype, {
  localeCompare(other, locales = undefined, options = undefined) {
    return collator(locales, options).compare(this, other);
  },
  toLocaleLowerCase(locales = undefined) {
    return localeOf(locales) && this.toLowerCase();
  },
  toLocaleUpperCase(locales = undefined) {
    return localeOf(locales) && this.toUpperCase();
  },
});

for (const prototype of [Array.prototype, Object.getPrototypeOf(Uint8Array.prototype)]) {
  hidden(prototype, {
    toLocaleString(locales = undefined, options = undefined) {
      return Array.from(this, (item) => item?.toLocaleString(locales, options) ?? '').join();
    },
  });
}

return { Intl };
