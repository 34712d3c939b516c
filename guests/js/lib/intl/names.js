// The English names of currencies and units.

const pairs = (text) =>
  new Map(
    text
      .trim()
      .split(/\s*[;\n]\s*/)
      .map((entry) => entry.split(':')),
  );

const SYMBOLS = pairs(`
  AUD:A$; BRL:R$; CAD:CA$; CNY:CN¥; EUR:€; GBP:£; HKD:HK$; ILS:₪; INR:₹; JPY:¥; KRW:₩; MXN:MX$
  NZD:NZ$; PHP:₱; TWD:NT$; USD:$; VND:₫; XAF:FCFA; XCD:EC$; XCG:Cg.; XOF:F\u202fCFA; XPF:CFPF`);

const CURRENCY_NAMES = pairs(`
  AUD:Australian dollar(s); CAD:Canadian dollar(s); CHF:Swiss franc(s); CNY:Chinese yuan
  EUR:euro(s); GBP:British pound(s); INR:Indian rupee(s); JPY:Japanese yen; MXN:Mexican peso(s)
  USD:US dollar(s)`);

const NO_CENTS = `AFN ALL BIF CLP COP DJF GNF HUF IDR IQD IRR ISK JPY KMF KPW KRW LAK LBP MGA MMK PKR
  PYG RWF SLL SOS SYP UGX VND VUV XAF XOF XPF YER`;
const THOUSANDTHS = 'BHD JOD KWD LYD OMR TND';
const currencyDigits = (code) => (NO_CENTS.includes(code) ? 0 : THOUSANDTHS.includes(code) ? 3 : 2);

// The short form, then the narrow one if it differs. "(s)" is added in the plural.
const UNITS = pairs(`
  acre:ac; bit:bit; byte:byte,B; celsius:°C; centimeter:cm; day:day(s),d; degree:deg,°
  fahrenheit:°F,°; fluid-ounce:fl oz; foot:ft,′; gallon:gal; gigabit:Gb; gigabyte:GB; gram:g
  hectare:ha; hour:hr,h; inch:in,″; kilobit:kb; kilobyte:kB; kilogram:kg; kilometer:km; liter:L
  megabit:Mb; megabyte:MB; meter:m; microsecond:μs; mile:mi; milliliter:mL; millimeter:mm
  millisecond:ms; minute:min,m; month:mth(s),m; nanosecond:ns; ounce:oz; percent:%; petabyte:PB
  pound:lb,#; second:sec,s; stone:st; terabit:Tb; terabyte:TB; week:wk(s),w; yard:yd; year:yr(s),y
  kilometer-per-hour:km/h; meter-per-second:m/s; mile-per-hour:mph; mile-per-gallon:mpg
  kilobyte-per-second:kB/s; megabyte-per-second:MB/s; gigabyte-per-second:GB/s
  kilobit-per-second:kb/s; megabit-per-second:Mb/s; gigabit-per-second:Gb/s`);

const IRREGULAR = pairs(`
  celsius:degree(s) Celsius; fahrenheit:degree(s) Fahrenheit; fluid-ounce:fluid ounce(s)
  inch:inch(es); percent:percent`);

const inflected = (name, isOne) => name.replace(/\((\w+)\)/, isOne ? '' : '$1');

function unitName(unit, display, isOne) {
  if (display !== 'long')
    return inflected(
      UNITS.get(unit)
        .split(',')
        .at(display === 'short' ? 0 : -1),
      isOne,
    );
  if (unit === 'foot') return isOne ? 'foot' : 'feet';
  return inflected(
    IRREGULAR.get(unit) ?? unit.replace(/^\w+/, '$&(s)').replaceAll('-', ' '),
    isOne,
  );
}

/** The sign of a currency in the given display, or undefined where it is not known. */
function currencyName(code, display, isOne) {
  if (display === 'name')
    return CURRENCY_NAMES.has(code) ? inflected(CURRENCY_NAMES.get(code), isOne) : undefined;
  if (display === 'narrowSymbol') return SYMBOLS.get(code)?.replace(/^(?!R)[A-Z]+(?=[$¥])/, '');
  return (display === 'symbol' && SYMBOLS.get(code)) || code;
}

return { UNITS, currencyDigits, currencyName, inflected, pairs, unitName };
