// Exact decimal rounding. A decimal is { digits, exponent }: a BigInt of no sign, times a power
// of ten. A double counts as its shortest decimal form, as in ICU.

function parse(text) {
  const [, whole, fraction = '', exponent = 0] = text.match(/(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?$/i);
  return { digits: BigInt(whole + fraction), exponent: exponent - fraction.length };
}

/** The power of ten of the first digit. */
const magnitude = ({ digits, exponent }) => (digits ? `${digits}`.length - 1 + exponent : 0);
const shifted = ({ digits, exponent }, places) => ({ digits, exponent: exponent + places });

/** Rounds to a multiple of `increment` times ten to the `place`. */
function roundAt({ digits, exponent }, place, mode, isNegative, increment = 1) {
  const scaled = digits * 10n ** BigInt(Math.max(exponent - place, 0));
  const unit = BigInt(increment) * 10n ** BigInt(Math.max(place - exponent, 0));
  const [quotient, twiceRest] = [scaled / unit, 2n * (scaled % unit)];
  const direction = mode.replace('half', '').toLowerCase();
  const leansAway = {
    ceil: !isNegative,
    floor: isNegative,
    expand: true,
    even: quotient % 2n === 1n,
  }[direction];
  const isTieBreak = mode.startsWith('half');
  const goesUp = isTieBreak && twiceRest !== unit ? twiceRest > unit : twiceRest > 0n && leansAway;
  return { digits: (quotient + (goesUp ? 1n : 0n)) * BigInt(increment), exponent: place };
}

/** Reads the options that say how many digits to show. */
function digitSettings(options, usualLeast, usualMost, isCompact) {
  const s = { minimumIntegerDigits: options.integer('minimumIntegerDigits', 1, 21, 1) };
  const least = options.integer('minimumFractionDigits', 0, 20);
  const most = options.integer('maximumFractionDigits', least ?? 0, 20);
  const leastSignificant = options.integer('minimumSignificantDigits', 1, 21);
  const mostSignificant = options.integer('maximumSignificantDigits', leastSignificant ?? 1, 21);
  const hasSignificant = (leastSignificant ?? mostSignificant) !== undefined;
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
  const modes = 'ceil floor expand trunc halfCeil halfFloor halfExpand halfTrunc halfEven';
  return [
    s,
    {
      roundingMode: options.choice('roundingMode', modes, 'halfExpand'),
      roundingIncrement: options.integer('roundingIncrement', 1, 5000, 1),
      trailingZeroDisplay: options.choice('trailingZeroDisplay', 'auto stripIfInteger', 'auto'),
      roundingPriority: priority,
    },
  ];
}

/** Returns the rounded decimal, with its digits before and after the point. */
function round(decimal, s, isNegative) {
  const bySignificance = magnitude(decimal) - s.maximumSignificantDigits + 1;
  let usesSignificance = s.maximumSignificantDigits !== undefined;
  if (s.roundingPriority !== 'auto') {
    usesSignificance =
      bySignificance <= -s.maximumFractionDigits === (s.roundingPriority === 'morePrecision');
  }
  const place = usesSignificance ? bySignificance : -s.maximumFractionDigits;
  const rounded = roundAt(decimal, place, s.roundingMode, isNegative, s.roundingIncrement);
  const places = Math.max(-place, 0);
  const text = `${rounded.digits * 10n ** BigInt(Math.max(place, 0))}`.padStart(places + 1, '0');
  const least = usesSignificance
    ? s.minimumSignificantDigits - 1 - magnitude(rounded)
    : s.minimumFractionDigits;
  const fraction = text.slice(text.length - places).replace(/0+$/, '');
  return {
    ...rounded,
    whole: text.slice(0, text.length - places).padStart(s.minimumIntegerDigits, '0'),
    fraction: fraction || s.trailingZeroDisplay === 'auto' ? fraction.padEnd(least, '0') : '',
  };
}

return { digitSettings, magnitude, parse, round, shifted };
