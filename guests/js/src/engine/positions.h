/* Code that was translated from another language takes the lines and columns of its source.
 *
 * Such code ends with a comment: sorted records, their count, and the mark below. A record is a
 * line and byte column here, and the line and column that they stand for. Each number is seven hex
 * digits. Functions keep the changed places, so the table is needed only while compiling. */

#define POSITIONS_MARK "#positions"
enum { POSITION_DIGITS = 7, POSITION_RECORD = 4 * POSITION_DIGITS };

static int position_number(const uint8_t *record, int index) {
    int number = 0;
    for (int i = 0; i < POSITION_DIGITS; i++)
        number = number << 4 | (from_hex(record[index * POSITION_DIGITS + i]) & 15);
    return number;
}

static void find_source_position(const JSParseState *s, int *line, int *column) {
    size_t length = s->buf_end - s->buf_start, mark = sizeof POSITIONS_MARK - 1;
    if (length < mark + POSITION_DIGITS || memcmp(s->buf_end - mark, POSITIONS_MARK, mark) != 0)
        return;
    const uint8_t *end = s->buf_end - mark - POSITION_DIGITS;
    size_t count = position_number(end, 0);
    if (count == 0 || count > (size_t)(end - s->buf_start) / POSITION_RECORD || *line < 1)
        return;
    /* The last record at or before the place, or else the first. */
    const uint8_t *found = end - count * POSITION_RECORD;
    while (count > 1) {
        const uint8_t *middle = found + count / 2 * POSITION_RECORD;
        int order = position_number(middle, 0) - *line;
        bool is_after = (order ? order : position_number(middle, 1) - *column) > 0;
        found = is_after ? found : middle;
        count = is_after ? count / 2 : count - count / 2;
    }
    int beyond = position_number(found, 0) == *line ? *column - position_number(found, 1) : 0;
    *line = position_number(found, 2);
    *column = position_number(found, 3) + max_int(beyond, 0);
}

static void take_source_positions(JSFunctionDef *function) {
    find_source_position(compiling.parser, &function->line_num, &function->col_num);
    for (int i = 0; function->source_loc_slots && i < function->source_loc_count; i++) {
        SourceLocSlot *slot = &function->source_loc_slots[i];
        find_source_position(compiling.parser, &slot->line_num, &slot->col_num);
    }
}
