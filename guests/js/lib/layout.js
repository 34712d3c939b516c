// How inspect and console.table measure, quote and arrange text.

const COLOURS = /\x1b\[[0-9;?]*[ -/]*[@-~]/g;
const NARROW = /^[ -~]*$/;
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Me}\p{Mn}]/u;
const WIDE =
  /[\p{Emoji_Presentation}\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}]/u;

const withoutColours = (text) => text.replace(COLOURS, '');

/** The columns that `text` takes in a terminal. */
function widthOf(text) {
  if (NARROW.test(text)) return text.length;
  let width = 0;
  for (const character of withoutColours(text).normalize('NFC')) {
    if (!INVISIBLE.test(character)) width += WIDE.test(character) ? 2 : 1;
  }
  return width;
}

const NEEDS_ESCAPE = /[\x00-\x1f\x7f-\x9f\\'\p{Surrogate}]/gu;
const ESCAPES = { '\b': '\\b', '\t': '\\t', '\n': '\\n', '\f': '\\f', '\r': '\\r', '\\': '\\\\' };

function escaped(text, mark) {
  return text.replace(NEEDS_ESCAPE, (character) => {
    if (character === "'") return mark === "'" ? "\\'" : "'";
    const hex = character.charCodeAt(0).toString(16);
    if (hex.length === 4) return `\\u${hex}`;
    return ESCAPES[character] ?? `\\x${hex.toUpperCase().padStart(2, '0')}`;
  });
}

/** Quotes with the first kind of mark that needs no escape. */
function quoted(text) {
  let mark = "'";
  if (text.includes("'")) {
    if (!text.includes('"')) mark = '"';
    else if (!text.includes('`') && !text.includes('${')) mark = '`';
  }
  return mark + escaped(text, mark) + mark;
}

/** Sets many short items in columns, in a block that looks about square. Returns the rows. */
function inColumns(items, { hasRest, alignRight, room, compact }) {
  const widths = (hasRest ? items.slice(0, -1) : items).map(widthOf);
  const total = widths.reduce((sum, width) => sum + width + 2, 0);
  const cell = widths.reduce((a, b) => Math.max(a, b)) + 2;
  if (cell * 3 >= room || (total / cell <= 5 && cell > 8)) return items;

  // A character is about 2.5 times as high as wide, and uneven items pack more tightly.
  const typical = Math.max(cell - 3 - Math.sqrt(cell - total / items.length), 1);
  const square = Math.round(Math.sqrt(2.5 * typical * widths.length) / typical);
  const columns = Math.min(square, Math.floor(room / cell), compact * 4, 15);
  if (columns <= 1) return items;

  const columnWidths = new Array(columns).fill(0);
  widths.forEach((width, i) => {
    columnWidths[i % columns] = Math.max(columnWidths[i % columns], width);
  });
  const rows = [];
  for (let start = 0; start < widths.length; start += columns) {
    const end = Math.min(start + columns, widths.length);
    let row = '';
    for (let i = start; i < end; i++) {
      const gap = ' '.repeat(columnWidths[i - start] - widths[i]);
      if (alignRight) row += gap + items[i] + (i + 1 < end ? ', ' : '');
      else row += items[i] + (i + 1 < end ? `, ${gap}` : '');
    }
    rows.push(row);
  }
  return hasRest ? [...rows, items.at(-1)] : rows;
}

function table(heads, rows) {
  const widths = heads.map((head, column) =>
    rows.reduce((most, row) => Math.max(most, widthOf(row[column])), widthOf(head)),
  );
  const rule = (left, middle, right) =>
    left + widths.map((width) => '─'.repeat(width + 2)).join(middle) + right;
  const line = (cells) =>
    `│ ${cells.map((cell, i) => cell + ' '.repeat(widths[i] - widthOf(cell))).join(' │ ')} │`;
  const lines = [rule('┌', '┬', '┐'), line(heads), rule('├', '┼', '┤'), ...rows.map(line)];
  return [...lines, rule('└', '┴', '┘')].join('\n');
}

return { escaped, inColumns, quoted, table, withoutColours };
