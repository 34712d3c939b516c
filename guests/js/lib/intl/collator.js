// Intl.Collator: the Unicode collation's three levels (letters, accents, case). Latin text and its
// punctuation sort as in CLDR; other scripts follow it, by code point.

const { Options, localeOf } = load('intl/options');

const PUNCTUATION = '\t\n\v\f\r _-‐‒–—,;:!¡?¿.·\'‘’"“”«»()[]{}§@*/\\&#%';
const SYMBOLS = '`^°©®+±÷×<=>|~';
const CURRENCIES = '¢$£¥€';
const ACCENTS =
  '\u0313\u0314\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304';

// Letters that Unicode does not decompose, but that sort as a variant of others.
const VARIANTS = {
  ß: 's\u036fs',
  æ: 'a\u036fe',
  œ: 'o\u036fe',
  ø: 'o\u0338',
  ł: 'l\u0335',
  đ: 'd\u0335',
  ð: 'd\u036f',
  ħ: 'h\u0335',
  ς: 'σ',
};
// Letters that come straight after another.
const FOLLOWERS = { ı: 'i', þ: 'z', ŋ: 'n', й: 'и' };

// A key is a string. At the first level each character adds its group and then its rank.
const [IN_PUNCTUATION, IN_SYMBOLS, IN_OTHER_SYMBOLS, IN_CURRENCIES, IN_DIGITS, IN_LETTERS] =
  '123456';
const unit = String.fromCharCode;

function firstLevel(character) {
  if (PUNCTUATION.includes(character))
    return IN_PUNCTUATION + unit(1 + PUNCTUATION.indexOf(character));
  if (SYMBOLS.includes(character)) return IN_SYMBOLS + unit(1 + SYMBOLS.indexOf(character));
  if (CURRENCIES.includes(character))
    return IN_CURRENCIES + unit(1 + CURRENCIES.indexOf(character));
  if (/\p{N}/u.test(character)) return IN_DIGITS + character;
  if (FOLLOWERS[character]) return `${IN_LETTERS}${FOLLOWERS[character]}\uffff`;
  return (/\p{L}/u.test(character) ? IN_LETTERS : IN_OTHER_SYMBOLS) + character;
}

/** What one character adds to each level, with 1 for lower case and 2 for upper. */
function weigh(character) {
  const weights = { letters: '', accents: '', cases: '' };
  const isPlain = character.normalize('NFKD') === character.normalize('NFD');
  for (const piece of FOLLOWERS[character.toLowerCase()]
    ? character
    : character.normalize('NFKD')) {
    const lower = piece.toLowerCase();
    for (const letter of VARIANTS[lower] ?? lower) {
      if (/\p{M}/u.test(letter)) {
        weights.accents += ACCENTS.includes(letter) ? unit(2 + ACCENTS.indexOf(letter)) : letter;
      } else if (PUNCTUATION.includes(letter) || !/[\p{Cc}\p{Cf}]/u.test(letter)) {
        weights.letters += firstLevel(letter);
        weights.accents += '\x01';
        weights.cases += (lower === piece ? '1' : '2') + (isPlain ? '' : '3');
      }
    }
  }
  return weights;
}

const weights = new Map();
for (let code = 0; code < 128; code++) weights.set(unit(code), weigh(unit(code)));

function keyOf(text, { numeric, ignorePunctuation, sensitivity, caseFirst }) {
  let [letters, accents, cases] = ['', '', ''];
  for (const piece of numeric ? (text.match(/\d+|./gsu) ?? []) : text) {
    if (numeric && piece[0] >= '0' && piece[0] <= '9') {
      const digits = piece.replace(/^0+\B/, '');
      letters += IN_DIGITS + unit(digits.length) + digits;
    } else if (!ignorePunctuation || !PUNCTUATION.includes(piece)) {
      const added = weights.get(piece) ?? weights.getOrInsert(piece, weigh(piece));
      letters += added.letters;
      accents += added.accents;
      cases += added.cases;
    }
  }
  if (sensitivity === 'base' || sensitivity === 'case') accents = '';
  if (sensitivity === 'base' || sensitivity === 'accent') cases = '';
  return `${letters}\0${accents}\0${caseFirst === 'upper' ? cases.replaceAll('2', '0') : cases}`;
}

// A sort compares each string many times.
const [MOST_KEYS, LONGEST_KEPT] = [20000, 100];

class Collator {
  #settings;
  #keys = new Map();

  constructor(locales = undefined, given = undefined) {
    const options = new Options('Intl.Collator', given);
    this.#settings = {
      locale: localeOf(locales),
      usage: options.choice('usage', 'sort search', 'sort'),
      sensitivity: options.choice('sensitivity', 'base accent case variant', 'variant'),
      ignorePunctuation: Boolean(options.given.ignorePunctuation),
      collation: options.only('collation', 'default'),
      numeric: Boolean(options.given.numeric),
      caseFirst: options.choice('caseFirst', 'upper lower false', 'false'),
    };
  }

  #keyOf(text) {
    const key = keyOf(text, this.#settings);
    if (this.#keys.size >= MOST_KEYS) this.#keys.clear();
    if (text.length <= LONGEST_KEPT) this.#keys.set(text, key);
    return key;
  }

  #compare = (first, second) => {
    const a = this.#keys.get(first) ?? this.#keyOf(`${first}`);
    const b = this.#keys.get(second) ?? this.#keyOf(`${second}`);
    return a < b ? -1 : a > b ? 1 : 0;
  };

  get compare() {
    return this.#compare;
  }

  resolvedOptions() {
    return { ...this.#settings };
  }
}

return { Collator };
