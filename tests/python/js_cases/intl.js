//# numbers
const values = [0, -0, 0.5, 1, 1.005, -1234.5, 999.9996, 12345, 999999, 1234567.891, 1.5e12, 2e15, 1e21, 0.000123, NaN, -Infinity, 12345678901234567890n];
const usd = { style: 'currency', currency: 'USD' };
for (const o of [undefined, { maximumFractionDigits: 0 }, { minimumFractionDigits: 2, maximumFractionDigits: 2 }, { minimumIntegerDigits: 2, useGrouping: false }, { maximumSignificantDigits: 3 }, { minimumSignificantDigits: 3 }, { style: 'percent' }, { style: 'percent', minimumFractionDigits: 1, signDisplay: 'exceptZero' },
  usd, { ...usd, maximumFractionDigits: 0 }, { ...usd, currencySign: 'accounting' }, { ...usd, notation: 'compact' }, { ...usd, currencyDisplay: 'name' }, { ...usd, currency: 'jpy' }, { ...usd, currency: 'CHF' }, { ...usd, currency: 'CAD', currencyDisplay: 'narrowSymbol' }, { ...usd, trailingZeroDisplay: 'stripIfInteger' },
  { notation: 'compact' }, { notation: 'compact', compactDisplay: 'long', maximumFractionDigits: 1 }, { notation: 'scientific' }, { notation: 'engineering' }, { signDisplay: 'always' }, { roundingMode: 'halfEven', maximumFractionDigits: 0 }, { roundingMode: 'floor', maximumFractionDigits: 1 },
  { style: 'unit', unit: 'kilometer-per-hour' }, { style: 'unit', unit: 'liter', unitDisplay: 'long' }, { style: 'unit', unit: 'celsius' }, { style: 'unit', unit: 'byte', unitDisplay: 'narrow', notation: 'compact' }])
  console.log(values.map((v) => v.toLocaleString('en-US', o)).join(' | '));
console.log(Intl.NumberFormat('en', usd).formatToParts(-1000), [1000, 2000].map(new Intl.NumberFormat().format), [1000.5, new Date(0)].toLocaleString(), new Intl.NumberFormat().resolvedOptions());
for (const o of [{ style: 'currency' }, { maximumFractionDigits: 200 }, { style: 'odd' }]) try { new Intl.NumberFormat('en-US', o); } catch (e) { console.log(e.name); }
//# dates
const [n, t] = ['numeric', '2-digit'];
for (const o of [undefined, { weekday: 'long' }, { month: 'long' }, { month: 'short', day: n }, { year: n, month: 'long' }, { year: n, month: t, day: t }, { year: t, month: n, day: t }, { weekday: 'long', year: n, month: 'long', day: n }, { weekday: 'short', month: 'short', day: t }, { weekday: 'short', day: n }, { hour: t, minute: t }, { hour: n }, { hour12: false }, { hourCycle: 'h23', hour: n, minute: n }, { minute: t, second: t }, { timeZoneName: 'short' },
  { year: n, month: 'long', day: n, hour: n, minute: t }, { month: 'short', day: n, hour: t, minute: t, second: t, fractionalSecondDigits: 2 }, { weekday: 'short', hour: n, minute: t }, { dateStyle: 'full' }, { dateStyle: 'medium', timeStyle: 'short' }, { dateStyle: 'long', timeStyle: 'long' }, { dateStyle: 'short' }, { timeStyle: 'medium' }])
  for (const d of [new Date('2024-03-05T00:07:09.045Z'), new Date('1999-12-25T15:30:00Z')])
    console.log(['toLocaleString', 'toLocaleDateString', 'toLocaleTimeString'].map((m) => { try { return d[m]('en-US', o); } catch (e) { return e.name; } }).join(' | '), '|', new Intl.DateTimeFormat('en-US', o).format(d));
console.log(new Intl.DateTimeFormat('en-US', { dateStyle: 'short', timeStyle: 'short' }).formatToParts(0), Intl.DateTimeFormat().resolvedOptions(), new Date(NaN).toLocaleDateString());
//# time zones
for (const timeZone of ['UTC', 'America/New_York', 'America/Los_Angeles', 'Europe/London', 'Europe/Berlin', 'Asia/Tokyo', 'Asia/Kolkata', 'Australia/Sydney', 'America/Sao_Paulo', 'Asia/Shanghai', 'Pacific/Honolulu'])
  for (const time of ['2024-03-10T06:59:59Z', '2024-03-10T07:00:00Z', '2024-10-27T01:00:00Z', '2060-07-01T00:00:00Z', '1995-07-01T00:00:00Z'])
    console.log(new Date(time).toLocaleString('en-US', { timeZone, timeZoneName: 'short' }), ...['long', 'shortOffset', 'longOffset'].map((timeZoneName) => new Date(time).toLocaleString('en-US', { timeZone, timeZoneName, hour: 'numeric' })));
try { new Date().toLocaleString('en-US', { timeZone: 'Mars/Base' }); } catch (e) { console.log(`${e}`); }
//# collation
const words = 'b A a B é e E É f résumé resume Resume Zoë zoe ñu nu oz Ångström apple äb ab Straße strasse strasze æon af Øre ore Łódź lodz item10 item2 Item2 item02 a_b a-b a.b a1 _x #1 $5 10 9 co-op coop Ωmega яблоко 中 😀 ç cz'.split(' ').concat('a b', '');
for (const o of [undefined, { numeric: true }, { sensitivity: 'base' }, { sensitivity: 'accent' }, { sensitivity: 'case' }, { caseFirst: 'upper' }, { ignorePunctuation: true }]) console.log(words.toSorted(new Intl.Collator('en', o).compare).join(' '));
console.log('a'.localeCompare('B'), 'é'.localeCompare('e\u0301'), 'a'.localeCompare('Á', undefined, { sensitivity: 'base' }), 'v1.10'.localeCompare('v1.9', 'en', { numeric: true }));
//# phrases
for (const type of ['cardinal', 'ordinal']) console.log([0, 1, 2, 3, 4, 11, 21, 112, 1.5, -1].map((v) => new Intl.PluralRules('en-US', { type }).select(v)).join());
for (const style of ['long', 'short', 'narrow']) {
  for (const numeric of ['always', 'auto']) for (const unit of ['year', 'quarters', 'day', 'hour', 'second']) console.log([-2, -1, 0, 1, 1500.5].map((v) => new Intl.RelativeTimeFormat('en', { style, numeric }).format(v, unit)).join(' | '));
  for (const type of ['conjunction', 'disjunction', 'unit']) console.log(['', 'a', 'ab', 'abc'].map((l) => new Intl.ListFormat('en', { style, type }).format([...l])).join(' | '));
}
console.log(Array.from(new Intl.Segmenter().segment('e\u0301👨‍👩‍👧🇫🇷👍🏽\r\n한'), (s) => s.segment.length));
//# common locales
const when = new Date('2024-03-04T00:06:07Z');
for (const tag of 'en-GB en-CA en-IN en-AU de-DE de-CH fr fr-CA es-ES es-MX it pt-BR nl sv-SE nb pl ru tr ja-JP zh-CN zh-TW hi ar-EG he th vi fa xx'.split(' ')) {
  console.log(tag, (-1234567.891).toLocaleString(tag), (1234.5).toLocaleString(tag, { style: 'currency', currency: 'EUR' }), (0.256).toLocaleString(tag, { style: 'percent' }), (12345678).toLocaleString(tag, { notation: 'compact' }), (3).toLocaleString(tag, { style: 'unit', unit: 'day', unitDisplay: 'long' }));
  console.log([undefined, { dateStyle: 'full', timeStyle: 'long', timeZone: 'Asia/Tokyo' }, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' }, { timeStyle: 'short', hour12: true }, { hour: 'numeric', hour12: false }].map((o) => when.toLocaleString(tag, o)).join(' | '));
  console.log(new Intl.RelativeTimeFormat(tag, { numeric: 'auto' }).format(-2, 'day'), new Intl.ListFormat(tag).format(['a', 'b', 'i']), [1, 2, 5].map((n) => new Intl.PluralRules(tag).select(n)).join(), new Intl.DisplayNames(tag, { type: 'region' }).of('DE'), [...'zäaıiñoÅ中阿'].sort(new Intl.Collator(tag).compare).join(''));
}
//# ranges, calendars and parts
const [from, to] = [new Date('2024-03-04T10:00:00Z'), new Date('2024-03-09T15:30:00Z')];
const medium = new Intl.DateTimeFormat('en', { dateStyle: 'medium' });
console.log(medium.formatRange(from, to), medium.formatRange(from, from), medium.formatRangeToParts(from, to), new Intl.NumberFormat('de', { style: 'currency', currency: 'EUR' }).formatRange(3, 5));
for (const tag of ['en-u-ca-hebrew', 'ja-JP-u-ca-japanese', 'en-u-ca-islamic-umalqura-nu-arab', 'en-u-hc-h23']) console.log(from.toLocaleString(tag, { dateStyle: 'long', timeStyle: 'short' }));
console.log(new Date('1500-03-01').toLocaleDateString(), from.toLocaleString('en', { hour: 'numeric', dayPeriod: 'long', timeZone: 'Europe/Paris', timeZoneName: 'longGeneric' }));
console.log(new Intl.DateTimeFormat('en-u-nu-latn', { weekday: 'short', month: 'long', day: 'numeric', minute: 'numeric', hour: 'numeric', timeZone: 'asia/kolkata' }).resolvedOptions(), new Intl.Collator('de-u-co-phonebk-kn').resolvedOptions());
console.log(new Intl.RelativeTimeFormat('en').formatToParts(-1500, 'days'), new Intl.ListFormat('en').formatToParts(['a', 'b']), new Intl.NumberFormat('fr', { notation: 'compact', signDisplay: 'always' }).formatToParts(1500));
console.log([{ roundingIncrement: 5, minimumFractionDigits: 2, maximumFractionDigits: 2 }, { minimumFractionDigits: 2, trailingZeroDisplay: 'stripIfInteger' }].map((o) => [1.23, 2, '12345678901234567890.126'].map(new Intl.NumberFormat('en', o).format)));
//# tags, names and segments
const locale = new Intl.Locale('zh-tw', { hourCycle: 'h23' });
console.log(`${locale}`, locale.maximize().baseName, locale.region, locale.hourCycle, Intl.getCanonicalLocales(['EN-us', 'en-US']), Intl.NumberFormat.supportedLocalesOf(['xx', 'de-ZZ']), new Intl.NumberFormat(['xx', 'de-ZZ']).resolvedOptions().locale);
for (const tag of ['en_US', '', 'e']) try { (1).toLocaleString(tag); } catch (e) { console.log(e.name); }
console.log(Object.entries({ language: 'pt-br', script: 'Cyrl', currency: 'jpy', calendar: 'gregory', dateTimeField: 'month', region: 'QQ' }).map(([type, code]) => new Intl.DisplayNames('en', { type }).of(code)));
console.log(Intl.supportedValuesOf('timeZone').includes('Europe/Paris'), 'iI'.toLocaleUpperCase('tr'), 'Iß'.toLocaleLowerCase('tr'), 'ß'.toLocaleUpperCase(), (1000).toLocaleString('default'));
for (const granularity of ['word', 'sentence']) console.log(Array.from(new Intl.Segmenter('en', { granularity }).segment("It's 3.5 km. 今天天气很好。"), (s) => s.segment + (s.isWordLike ? '*' : '')));
console.log('\u1e69'.localeCompare('s\u0307\u0323'), '\u212b'.localeCompare('A\u030a'), '한'.localeCompare('한'.normalize('NFD')));
