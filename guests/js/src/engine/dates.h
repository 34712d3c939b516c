/* Date.parse as V8 has it. The standard's form is read first. Whatever follows the part that fits
 * is read loosely: each number goes to the time, the zone or the day, whichever expects one. */

#define UNSET INT_MAX

/* The kind of a token is one of these, or else its character. */
enum {
    DATE_END,
    DATE_NUMBER = 256,
    DATE_SPACE,
    DATE_WORD,
    DATE_MONTH,
    DATE_HALF,
    DATE_ZONE,
    DATE_T
};

typedef struct date_token {
    int kind, value, length;
} date_token;

typedef struct date_reader {
    JSString *text;
    int at;
    date_token next;
    int day[3], day_count, month;
    int time[4], time_count, half_day;
    int zone_sign, zone_hour, zone_minute;
    bool is_standard, has_number;
} date_reader;

static int date_character(const date_reader *r) {
    return r->at < r->text->len ? string_get(r->text, r->at) : 0;
}

static date_token date_word(const char *start, int length) {
    static const char months[] = "janfebmaraprmayjunjulaugsepoctnovdec";
    static const struct {
        char name[4];
        int kind, value;
    } words[] = {{"t", DATE_T, 0},       {"z", DATE_ZONE, 0},    {"am", DATE_HALF, 0},
                 {"pm", DATE_HALF, 12},  {"ut", DATE_ZONE, 0},   {"utc", DATE_ZONE, 0},
                 {"gmt", DATE_ZONE, 0},  {"edt", DATE_ZONE, -4}, {"est", DATE_ZONE, -5},
                 {"cdt", DATE_ZONE, -5}, {"cst", DATE_ZONE, -6}, {"mdt", DATE_ZONE, -6},
                 {"mst", DATE_ZONE, -7}, {"pdt", DATE_ZONE, -7}, {"pst", DATE_ZONE, -8}};
    for (size_t i = 0; i < countof(words) && length <= 3; i++)
        if (!strcmp(start, words[i].name))
            return (date_token){words[i].kind, words[i].value, length};
    for (int i = 0; i < 12; i++)
        if (!memcmp(start, months + 3 * i, 3))
            return (date_token){DATE_MONTH, i + 1, length};
    return (date_token){DATE_WORD, 0, length};
}

static date_token scan_date(date_reader *r) {
    int start = r->at, c = date_character(r);
    if (is_digit(c)) {
        int value = 0;
        for (; is_digit(c = date_character(r)); r->at++)
            if (value < 100000000)
                value = 10 * value + c - '0';
        return (date_token){DATE_NUMBER, value, r->at - start};
    }
    if (c >= 'A' && !lre_is_space(c)) {
        char first[4] = "";
        for (; (c = date_character(r)) >= 'A' && !lre_is_space(c); r->at++)
            if (r->at - start < 3)
                first[r->at - start] = (char)(c < 128 ? c | 0x20 : '?');
        return date_word(first, r->at - start);
    }
    for (int depth = 0, inner = c; inner; inner = depth > 0 ? date_character(r) : 0) {
        depth += (inner == '(') - (inner == ')');
        r->at++;
    }
    return (date_token){lre_is_space(c) ? DATE_SPACE : c, 0, 1};
}

static date_token take_date(date_reader *r) {
    date_token token = r->next;
    r->next = scan_date(r);
    return token;
}

static bool skip_date(date_reader *r, int kind) {
    return r->next.kind == kind && take_date(r).kind == kind;
}

static int date_sign(date_token token) {
    return (token.kind == '+') - (token.kind == '-');
}

static bool is_zulu(date_token token) {
    return token.kind == DATE_ZONE && token.length == 1;
}

/* Takes the next token if it is a number of that many digits, in that range. */
static bool take_digits(int *out, date_reader *r, int length, int least, int most) {
    date_token token = r->next;
    if (token.kind != DATE_NUMBER || token.length != length || token.value < least ||
        token.value > most)
        return false;
    *out = take_date(r).value;
    return true;
}

static bool take_fraction(date_reader *r) {
    if (r->next.kind != DATE_NUMBER)
        return false;
    date_token token = take_date(r);
    for (; token.length < 3; token.length++)
        token.value *= 10;
    for (token.length = min_int(token.length, 9); token.length > 3; token.length--)
        token.value /= 10;
    if (r->time_count < 4)
        r->time[r->time_count] = token.value;
    r->time_count = 4;
    return true;
}

static void set_zone(date_reader *r, int hours) {
    r->zone_sign = hours < 0 ? -1 : 1;
    r->zone_hour = abs(hours);
    r->zone_minute = 0;
}

static bool read_standard_time(date_reader *r) {
    if (!take_digits(&r->time[0], r, 2, 0, 24) || !skip_date(r, ':') ||
        !take_digits(&r->time[1], r, 2, 0, 59))
        return false;
    r->time_count = 3;
    if (skip_date(r, ':') &&
        (!take_digits(&r->time[2], r, 2, 0, 59) || (skip_date(r, '.') && !take_fraction(r))))
        return false;
    if (is_zulu(r->next)) {
        set_zone(r, take_date(r).value);
    } else if (date_sign(r->next)) {
        r->zone_sign = date_sign(take_date(r));
        int both;
        if (take_digits(&both, r, 4, 0, 2359) && both % 100 < 60) {
            r->zone_hour = both / 100;
            r->zone_minute = both % 100;
        } else if (!take_digits(&r->zone_hour, r, 2, 0, 23) || !skip_date(r, ':') ||
                   !take_digits(&r->zone_minute, r, 2, 0, 59)) {
            return false;
        }
    }
    return r->next.kind == DATE_END;
}

/* Reads as much as has the standard's form. Returns false if the date is invalid already. */
static bool read_standard_date(date_reader *r) {
    int sign = date_sign(r->next);
    if (sign)
        take_date(r);
    if (!take_digits(&r->day[0], r, sign ? 6 : 4, 0, 999999))
        return true;
    if (sign < 0 && (r->day[0] = -r->day[0]) == 0)
        return true;
    for (r->day_count = 1; r->day_count < 3 && skip_date(r, '-'); r->day_count++)
        if (!take_digits(&r->day[r->day_count], r, 2, 1, r->day_count == 1 ? 12 : 31))
            return true;
    if (skip_date(r, DATE_T))
        return r->is_standard = read_standard_time(r);
    if ((r->is_standard = r->next.kind == DATE_END))
        set_zone(r, 0);
    return true;
}

static bool read_loose_number(date_reader *r, int number) {
    bool is_time =
        r->time_count > 0 && r->time_count < 4 && number < (r->time_count < 3 ? 60 : 1000);
    r->has_number = true;
    if (skip_date(r, ':')) {
        bool skips_minute = skip_date(r, ':');
        if (r->time_count >= (skips_minute ? 1 : 4))
            return false;
        r->time[r->time_count++] = number;
        if (skips_minute)
            r->time_count++;
        else
            skip_date(r, '.');
    } else if (skip_date(r, '.') && is_time) {
        r->time[r->time_count++] = number;
        return take_fraction(r);
    } else if (r->zone_hour != UNSET && r->zone_minute == UNSET && number < 60) {
        r->zone_minute = number;
    } else if (is_time) {
        r->time[r->time_count] = number;
        r->time_count = 4;
        return r->next.kind == DATE_END || r->next.kind == DATE_SPACE || is_zulu(r->next) ||
               date_sign(r->next);
    } else if (r->day_count < 3) {
        r->day[r->day_count++] = number;
        skip_date(r, '-');
    } else {
        return false;
    }
    return true;
}

static bool read_loose_offset(date_reader *r, int sign) {
    date_token number = r->next.kind == DATE_NUMBER ? take_date(r) : (date_token){0};
    bool has_minutes = number.length > 2 && r->next.kind != ':';
    r->has_number = true;
    r->zone_sign = sign;
    r->zone_hour = has_minutes ? number.value / 100 : number.value;
    r->zone_minute = has_minutes ? number.value % 100 : r->next.kind == ':' ? UNSET : 0;
    return r->next.kind == ':' || (number.length >= 1 && number.length <= 4);
}

static bool read_loose_token(date_reader *r, date_token token) {
    if (token.kind == DATE_NUMBER)
        return read_loose_number(r, token.value);
    if (date_sign(token) && (r->time_count > 0 || (r->zone_hour == 0 && r->zone_minute == 0)))
        return read_loose_offset(r, date_sign(token));
    if (token.kind == DATE_HALF && r->time_count > 0) {
        r->half_day = token.value;
    } else if (token.kind == DATE_MONTH) {
        r->month = token.value;
        skip_date(r, '-');
    } else if (token.kind == DATE_ZONE && r->has_number) {
        set_zone(r, token.value);
    } else if (token.kind >= DATE_WORD) {
        /* Other words may only lead, and must stand apart from the first number. */
        return !r->has_number && r->next.kind != DATE_NUMBER;
    } else if (date_sign(token) || token.kind == ')') {
        return !r->has_number;
    }
    return true;
}

static double time_of_date(const date_reader *r) {
    int parts[] = {1, 1, 1};
    memcpy(parts, r->day, r->day_count * sizeof(int));
    bool year_leads = r->is_standard || parts[0] < 1 || parts[0] > 31;
    int year = parts[year_leads ? 0 : r->month ? 1 : 2];
    int month = r->month ? r->month : parts[year_leads];
    int day = parts[year_leads + !r->month];
    if (!r->is_standard && year >= 0 && year < 100)
        year += year < 50 ? 2000 : 1900;
    const int *time = r->time;
    int hour = r->half_day == UNSET ? time[0] : time[0] > 12 ? UNSET : time[0] % 12 + r->half_day;
    if (r->day_count == 0 || month < 1 || month > 12 || day < 1 || day > 31 ||
        hour > (time[1] | time[2] | time[3] ? 23 : 24) || time[1] > 59 || time[2] > 59 ||
        time[3] > 999)
        return NAN;
    double fields[] = {year, month - 1, day, hour, time[1], time[2], time[3]};
    if (r->zone_sign)
        fields[4] -=
            r->zone_sign * (60.0 * r->zone_hour + (r->zone_minute == UNSET ? 0 : r->zone_minute));
    return set_date_fields(fields, !r->zone_sign);
}

static JSValue parse_date(JSContext *ctx, JSValueConst value) {
    JSValue text = JS_ToString(ctx, value);
    if (JS_IsException(text))
        return text;
    date_reader r = {.text = JS_VALUE_GET_STRING(text),
                     .half_day = UNSET,
                     .zone_hour = UNSET,
                     .zone_minute = UNSET};
    take_date(&r);
    bool ok = read_standard_date(&r);
    r.has_number = r.day_count > 0;
    while (ok && r.next.kind != DATE_END)
        ok = read_loose_token(&r, take_date(&r));
    JS_FreeValue(ctx, text);
    return js_float64(ok ? time_of_date(&r) : NAN);
}
