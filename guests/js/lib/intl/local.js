// The time zone and the locale that the environment asks for.

const { UTC, zoneOfVariable } = load('intl/zones');

const DAY = 86400;

/** `version` rises with each change, for those who keep what they made under the last. */
const local = { zone: UTC, locale: 'en-US', version: 0 };
let zoneVariable;

function followZone(value) {
  if (value === zoneVariable) return;
  zoneVariable = value;
  local.zone = value === undefined ? UTC : zoneOfVariable(value);
  local.version++;
  native.useZone(local.zone !== UTC);
}

/** node reads these only as it starts. */
function followLocale({ LC_ALL, LC_MESSAGES, LANG }) {
  const name = (LC_ALL || LC_MESSAGES || LANG || 'C').replace(/[.@].*/s, '').replace('_', '-');
  const locale = name === 'C' || name === 'POSIX' ? 'en-US' : name;
  if (locale === local.locale) return;
  local.locale = locale;
  local.version++;
}

/** A local time that is skipped or repeated takes the offset from before the change. */
hooks.zoneOffset = (milliseconds, isLocal) => {
  const time = Math.floor(milliseconds / 1000);
  const offsetAt = (moment) => local.zone.at(moment).offset;
  if (!isLocal) return 1000 * offsetAt(time);
  const [before, after] = [offsetAt(time - DAY), offsetAt(time + DAY)];
  const isAfter =
    before !== after && offsetAt(time - before) !== before && offsetAt(time - after) === after;
  return 1000 * (isAfter ? after : before);
};

return { followLocale, followZone, local };
