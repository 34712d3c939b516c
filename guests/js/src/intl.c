/* ICU's functions for lib/intl/, as `native.icu`. A failure of one is a RangeError. */
#include <math.h>
#include <unicode/putil.h>
#include <unicode/ubrk.h>
#include <unicode/uclean.h>
#include <unicode/ucol.h>
#include <unicode/ucurr.h>
#include <unicode/udat.h>
#include <unicode/udateintervalformat.h>
#include <unicode/udatpg.h>
#include <unicode/uldnames.h>
#include <unicode/ulistformatter.h>
#include <unicode/unumberformatter.h>
#include <unicode/unumberrangeformatter.h>
#include <unicode/unumsys.h>
#include <unicode/upluralrules.h>
#include <unicode/ureldatefmt.h>
#include <unicode/ustring.h>

#include "guest.h"

#define MAX_ARGUMENTS 4
#define MAX_TEXT 512

typedef struct argument {
    JSValueConst array;
    void *object;
    const char *utf8;
    const UChar *text;
    size_t length;
    double number;
} argument;

typedef struct call {
    JSContext *ctx;
    UErrorCode status;
    argument a[MAX_ARGUMENTS];
    char locale[MAX_TEXT], name[MAX_TEXT];
    UChar text[MAX_TEXT];
} call;

#define ICU(name) static JSValue name(call *c, const argument *a, UErrorCode *status)
#define TEXT(argument) (argument).text, (int32_t)(argument).length

/* ---- Results. */

/* One of ICU's objects, which JavaScript owns. */
typedef struct handle {
    void *object;
    void (*close)(void *);
} handle;

static JSClassID handle_class;

static void close_handle(JSRuntime *rt, JSValueConst value) {
    handle *held = JS_GetOpaque(value, handle_class);
    if (held)
        held->close(held->object);
    js_free_rt(rt, held);
}

#define OWN(object, close) own(c, object, (void (*)(void *))(close))

static JSValue own(call *c, void *object, void (*close)(void *)) {
    JSValue value = JS_NewObjectClass(c->ctx, handle_class);
    handle *held = JS_IsException(value) ? NULL : js_malloc(c->ctx, sizeof *held);
    if (!held) {
        close(object);
        JS_FreeValue(c->ctx, value);
        return JS_EXCEPTION;
    }
    *held = (handle){object, close};
    JS_SetOpaque(value, held);
    return value;
}

static JSValue string_of(call *c, const UChar *text, int32_t length) {
    if (U_FAILURE(c->status))
        return JS_UNDEFINED;
    /* QuickJS is quicker with strings of single bytes. */
    int32_t narrow = 0;
    for (; narrow < length && narrow < MAX_TEXT && text[narrow] < 0x80; narrow++)
        c->name[narrow] = (char)text[narrow];
    return narrow == length ? JS_NewStringLen(c->ctx, c->name, length)
                            : JS_NewStringUTF16(c->ctx, text, length);
}

static JSValue name_of(call *c, const char *name) {
    return U_SUCCESS(c->status) && name ? JS_NewString(c->ctx, name) : JS_UNDEFINED;
}

static JSValue tag_of(call *c, const char *locale) {
    uloc_toLanguageTag(locale, c->name, MAX_TEXT - 1, true, &c->status);
    return name_of(c, c->name);
}

/* An array that is being filled. After a failure it is the exception. */
typedef struct list {
    JSValue array;
    uint32_t count;
} list;

static void push(call *c, list *items, JSValue value) {
    if (JS_SetPropertyUint32(c->ctx, items->array, items->count++, value) < 0) {
        JS_FreeValue(c->ctx, items->array);
        items->array = JS_EXCEPTION;
    }
}

static void push_field(call *c, list *items, int category, int field, int start, int end) {
    JSValue parts[] = {JS_NewInt32(c->ctx, category), JS_NewInt32(c->ctx, field),
                       JS_NewInt32(c->ctx, start), JS_NewInt32(c->ctx, end)};
    push(c, items, JS_NewArrayFrom(c->ctx, COUNT(parts), parts));
}

static JSValue names_of(call *c, UEnumeration *names) {
    list items = {JS_NewArray(c->ctx), 0};
    for (const char *name; (name = uenum_next(names, NULL, &c->status));)
        push(c, &items, name_of(c, name));
    uenum_close(names);
    return items.array;
}

/* Its text or, with `has_fields`, an array of that and each [category, field, start, end]. */
static JSValue formatted(call *c, const UFormattedValue *value, bool has_fields) {
    int32_t length = 0;
    const UChar *text = ufmtval_getString(value, &length, &c->status);
    if (!has_fields)
        return string_of(c, text, length);
    list items = {JS_NewArray(c->ctx), 0};
    push(c, &items, string_of(c, text, length));
    UConstrainedFieldPosition *at = ucfpos_open(&c->status);
    while (ufmtval_nextPosition(value, at, &c->status) && U_SUCCESS(c->status)) {
        int32_t start, end;
        ucfpos_getIndexes(at, &start, &end, &c->status);
        push_field(c, &items, ucfpos_getCategory(at, &c->status), ucfpos_getField(at, &c->status),
                   start, end);
    }
    ucfpos_close(at);
    return items.array;
}

/* ---- Locales. */

ICU(canonical_tag) {
    return tag_of(c, c->locale);
}

ICU(likely_tag) {
    char likely[MAX_TEXT] = "";
    (a[1].number ? uloc_addLikelySubtags : uloc_minimizeSubtags)(c->locale, likely, MAX_TEXT - 1,
                                                                 status);
    return tag_of(c, likely);
}

ICU(all_locales) {
    return names_of(c, uloc_openAvailableByType(ULOC_AVAILABLE_WITH_LEGACY_ALIASES, status));
}

ICU(numbering_systems) {
    return names_of(c, unumsys_openAvailableNames(status));
}

ICU(numbering_system) {
    UNumberingSystem *system = unumsys_open(c->locale, status);
    JSValue name = name_of(c, system ? unumsys_getName(system) : NULL);
    unumsys_close(system);
    return name;
}

/* The locale's own comes first. */
ICU(calendars) {
    return names_of(c, ucal_getKeywordValuesForLocale("calendar", c->locale, false, status));
}

ICU(currencies) {
    return names_of(c, ucurr_openISOCurrencies(UCURR_COMMON | UCURR_NON_DEPRECATED, status));
}

ICU(zones) {
    return names_of(
        c, ucal_openTimeZoneIDEnumeration(UCAL_ZONE_TYPE_CANONICAL_LOCATION, NULL, NULL, status));
}

/* (locale, style, type, code) */
ICU(display_name) {
    enum { LANGUAGE, STANDARD_LANGUAGE, REGION, SCRIPT, CURRENCY, CALENDAR };
    int type = (int)a[2].number;
    UDisplayContext contexts[] = {a[1].number ? UDISPCTX_LENGTH_SHORT : UDISPCTX_LENGTH_FULL,
                                  type == LANGUAGE ? UDISPCTX_DIALECT_NAMES
                                                   : UDISPCTX_STANDARD_NAMES,
                                  UDISPCTX_CAPITALIZATION_FOR_STANDALONE, UDISPCTX_NO_SUBSTITUTE};
    int32_t length = 0;
    if (type == CURRENCY) {
        static const UCurrNameStyle styles[] = {UCURR_LONG_NAME, UCURR_SYMBOL_NAME,
                                                UCURR_NARROW_SYMBOL_NAME};
        u_charsToUChars(a[3].utf8, c->text, 4);
        const UChar *name =
            ucurr_getName(c->text, c->locale, styles[(int)a[1].number], NULL, &length, status);
        return string_of(c, name, name == c->text ? 0 : length);
    }
    ULocaleDisplayNames *names = uldn_openForContext(c->locale, contexts, COUNT(contexts), status);
    if (U_FAILURE(*status))
        return JS_UNDEFINED;
    UErrorCode found = U_ZERO_ERROR;
    length = type == CALENDAR
                 ? uldn_keyValueDisplayName(names, "calendar", a[3].utf8, c->text, MAX_TEXT, &found)
                 : (type == REGION ? uldn_regionDisplayName
                    : type == SCRIPT
                        ? uldn_scriptDisplayName
                        : uldn_localeDisplayName)(names, a[3].utf8, c->text, MAX_TEXT, &found);
    uldn_close(names);
    return string_of(c, c->text, U_SUCCESS(found) ? length : 0);
}

/* ---- Numbers. One that is a string is exact. */

static UFormattedNumber *number_result;

ICU(open_numbers) {
    return OWN(unumf_openForSkeletonAndLocale(TEXT(a[1]), c->locale, status), unumf_close);
}

ICU(format_number) {
    if (a[1].utf8)
        unumf_formatDecimal(a[0].object, a[1].utf8, -1, number_result, status);
    else
        unumf_formatDouble(a[0].object, a[1].number, number_result, status);
    return formatted(c, unumf_resultAsValue(number_result, status), a[2].number != 0);
}

ICU(format_number_range) {
    UNumberRangeFormatter *format = unumrf_openForSkeletonWithCollapseAndIdentityFallback(
        TEXT(a[1]), UNUM_RANGE_COLLAPSE_AUTO, UNUM_IDENTITY_FALLBACK_APPROXIMATELY, c->locale, NULL,
        status);
    UFormattedNumberRange *result = unumrf_openResult(status);
    unumrf_formatDoubleRange(format, a[2].number, a[3].number, result, status);
    JSValue value = formatted(c, unumrf_resultAsValue(result, status), true);
    unumrf_closeResult(result);
    unumrf_close(format);
    return value;
}

ICU(currency_digits) {
    u_charsToUChars(a[0].utf8, c->text, 4);
    return JS_NewInt32(c->ctx, ucurr_getDefaultFractionDigits(c->text, status));
}

ICU(open_plurals) {
    return OWN(uplrules_openForType(c->locale, (UPluralType)a[1].number, status), uplrules_close);
}

ICU(plural_categories) {
    return names_of(c, uplrules_getKeywords(a[0].object, status));
}

/* (rules, a format that rounds, number) */
ICU(select_plural) {
    unumf_formatDouble(a[1].object, a[2].number, number_result, status);
    return string_of(
        c, c->text,
        uplrules_selectFormatted(a[0].object, number_result, c->text, MAX_TEXT, status));
}

/* ---- Dates. */

ICU(open_patterns) {
    return OWN(udatpg_open(c->locale, status), udatpg_close);
}

ICU(hour_cycle) {
    return JS_NewInt32(c->ctx, udatpg_getDefaultHourCycle(a[0].object, status));
}

ICU(best_pattern) {
    return string_of(c, c->text,
                     udatpg_getBestPatternWithOptions(a[0].object, TEXT(a[1]),
                                                      UDATPG_MATCH_HOUR_FIELD_LENGTH, c->text,
                                                      MAX_TEXT, status));
}

ICU(skeleton_of) {
    return string_of(c, c->text, udatpg_getSkeleton(NULL, TEXT(a[0]), c->text, MAX_TEXT, status));
}

ICU(field_name) {
    return string_of(c, c->text,
                     udatpg_getFieldDisplayName(a[0].object, (UDateTimePatternField)a[1].number,
                                                (UDateTimePGDisplayWidth)a[2].number, c->text,
                                                MAX_TEXT, status));
}

/* (locale, date's style, time's style) */
ICU(style_pattern) {
    UDateFormat *format = udat_open((UDateFormatStyle)a[2].number, (UDateFormatStyle)a[1].number,
                                    c->locale, NULL, 0, NULL, 0, status);
    int32_t length = udat_toPattern(format, false, c->text, MAX_TEXT, status);
    udat_close(format);
    return string_of(c, c->text, length);
}

ICU(canonical_zone) {
    return string_of(c, c->text,
                     ucal_getCanonicalTimeZoneID(TEXT(a[0]), c->text, MAX_TEXT, NULL, status));
}

/* (locale, zone, pattern) */
ICU(open_dates) {
    UDateFormat *format =
        udat_open(UDAT_PATTERN, UDAT_PATTERN, c->locale, TEXT(a[1]), TEXT(a[2]), status);
    /* A Date has no Julian past. Other calendars refuse this. */
    if (U_SUCCESS(*status))
        ucal_setGregorianChange((UCalendar *)udat_getCalendar(format), -9e15, &(UErrorCode){0});
    return OWN(format, udat_close);
}

ICU(format_date) {
    UFieldPositionIterator *fields = a[2].number ? ufieldpositer_open(status) : NULL;
    JSValue text = string_of(
        c, c->text,
        udat_formatForFields(a[0].object, a[1].number, c->text, MAX_TEXT, fields, status));
    if (!fields)
        return text;
    list items = {JS_NewArray(c->ctx), 0};
    push(c, &items, text);
    for (int32_t field, start, end; (field = ufieldpositer_next(fields, &start, &end)) >= 0;)
        push_field(c, &items, UFIELD_CATEGORY_DATE, field, start, end);
    ufieldpositer_close(fields);
    return items.array;
}

/* (locale, zone, skeleton) */
ICU(open_date_ranges) {
    return OWN(udtitvfmt_open(c->locale, TEXT(a[2]), TEXT(a[1]), status), udtitvfmt_close);
}

ICU(format_date_range) {
    UFormattedDateInterval *result = udtitvfmt_openResult(status);
    udtitvfmt_formatToResult(a[0].object, a[1].number, a[2].number, result, status);
    JSValue value = formatted(c, udtitvfmt_resultAsValue(result, status), true);
    udtitvfmt_closeResult(result);
    return value;
}

ICU(open_spans) {
    return OWN(ureldatefmt_open(c->locale, NULL, (UDateRelativeDateTimeFormatterStyle)a[1].number,
                                UDISPCTX_CAPITALIZATION_NONE, status),
               ureldatefmt_close);
}

/* (format, count, unit, whether words such as "yesterday" may be used) */
ICU(format_span) {
    UFormattedRelativeDateTime *result = ureldatefmt_openResult(status);
    (a[3].number ? ureldatefmt_formatToResult : ureldatefmt_formatNumericToResult)(
        a[0].object, a[1].number, (URelativeDateTimeUnit)a[2].number, result, status);
    JSValue value = formatted(c, ureldatefmt_resultAsValue(result, status), true);
    ureldatefmt_closeResult(result);
    return value;
}

/* ---- Text. */

ICU(open_collator) {
    return OWN(ucol_open(c->locale, status), ucol_close);
}

ICU(compare) {
    return JS_NewInt32(c->ctx, ucol_strcollUTF8(a[0].object, a[1].utf8, (int32_t)a[1].length,
                                                a[2].utf8, (int32_t)a[2].length, status));
}

/* (locale, type, width, an array of strings) */
ICU(format_list) {
    int64_t count = 0, read = 0;
    JS_GetLength(c->ctx, a[3].array, &count);
    const UChar **items = js_calloc(c->ctx, count + 1, sizeof *items + sizeof(int32_t));
    if (!items)
        return JS_EXCEPTION;
    int32_t *lengths = (int32_t *)(items + count);
    for (; read < count; read++) {
        size_t length = 0;
        JSValue item = JS_GetPropertyInt64(c->ctx, a[3].array, read);
        if (!(items[read] = JS_ToCStringLenUTF16(c->ctx, &length, item)))
            *status = U_MEMORY_ALLOCATION_ERROR;
        lengths[read] = (int32_t)length;
        JS_FreeValue(c->ctx, item);
    }
    UListFormatter *format = ulistfmt_openForType(c->locale, (UListFormatterType)a[1].number,
                                                  (UListFormatterWidth)a[2].number, status);
    UFormattedList *result = ulistfmt_openResult(status);
    ulistfmt_formatStringsToResult(format, items, lengths, (int32_t)count, result, status);
    JSValue value = formatted(c, ulistfmt_resultAsValue(result, status), true);
    ulistfmt_closeResult(result);
    ulistfmt_close(format);
    while (read-- > 0)
        JS_FreeCStringUTF16(c->ctx, items[read]);
    js_free(c->ctx, items);
    return value;
}

/* (locale, type, text): the end of each segment, negated if it is like a word. */
ICU(segment_ends) {
    UBreakIterator *breaks =
        ubrk_open((UBreakIteratorType)a[1].number, c->locale, TEXT(a[2]), status);
    list items = {JS_NewArray(c->ctx), 0};
    for (int32_t end; U_SUCCESS(*status) && (end = ubrk_next(breaks)) != UBRK_DONE;)
        push(c, &items,
             JS_NewInt32(c->ctx, ubrk_getRuleStatus(breaks) >= UBRK_WORD_NONE_LIMIT ? -end : end));
    ubrk_close(breaks);
    return items.array;
}

/* (locale, text, whether to upper case) */
ICU(change_case) {
    int32_t room = 3 * (int32_t)a[1].length + 1;
    UChar *out = js_malloc(c->ctx, room * sizeof *out);
    if (!out)
        return JS_EXCEPTION;
    JSValue text = string_of(
        c, out,
        (a[2].number ? u_strToUpper : u_strToLower)(out, room, TEXT(a[1]), c->locale, status));
    js_free(c->ctx, out);
    return text;
}

/* ---- Calls. */

/* Among the parameters l is a language tag, h a handle, n a number, s a string as UTF-8, u one as
 * UTF-16, a an array, and x a number or a string. */
static const struct {
    const char *name, *parameters;
    JSValue (*function)(call *, const argument *, UErrorCode *);
} calls[] = {
    {"canonicalTag", "l", canonical_tag},
    {"likelyTag", "ln", likely_tag},
    {"allLocales", "", all_locales},
    {"numberingSystems", "", numbering_systems},
    {"numberingSystem", "l", numbering_system},
    {"calendars", "l", calendars},
    {"currencies", "", currencies},
    {"zones", "", zones},
    {"displayName", "lnns", display_name},
    {"openNumbers", "lu", open_numbers},
    {"formatNumber", "hxn", format_number},
    {"formatNumberRange", "lunn", format_number_range},
    {"currencyDigits", "s", currency_digits},
    {"openPlurals", "ln", open_plurals},
    {"pluralCategories", "h", plural_categories},
    {"selectPlural", "hhn", select_plural},
    {"openPatterns", "l", open_patterns},
    {"hourCycle", "h", hour_cycle},
    {"bestPattern", "hu", best_pattern},
    {"skeletonOf", "u", skeleton_of},
    {"fieldName", "hnn", field_name},
    {"stylePattern", "lnn", style_pattern},
    {"canonicalZone", "u", canonical_zone},
    {"openDates", "luu", open_dates},
    {"formatDate", "hnn", format_date},
    {"openDateRanges", "luu", open_date_ranges},
    {"formatDateRange", "hnn", format_date_range},
    {"openSpans", "ln", open_spans},
    {"formatSpan", "hnnn", format_span},
    {"openCollator", "l", open_collator},
    {"compare", "hss", compare},
    {"formatList", "lnna", format_list},
    {"segmentEnds", "lnu", segment_ends},
    {"changeCase", "lun", change_case},
};

static bool read_argument(call *c, argument *a, char kind, JSValueConst value) {
    if (kind == 'a')
        return JS_IsArray(a->array = value);
    if (kind == 'h')
        return (a->object = ((handle *)JS_GetOpaque(value, handle_class))->object) != NULL;
    if (kind == 'u')
        return (a->text = JS_ToCStringLenUTF16(c->ctx, &a->length, value)) != NULL;
    if (kind == 'n' || (kind == 'x' && !JS_IsString(value)))
        return JS_ToFloat64(c->ctx, &a->number, value) == 0;
    a->utf8 = JS_ToCStringLen(c->ctx, &a->length, value);
    if (a->utf8 && kind == 'l') {
        int32_t parsed = 0;
        uloc_forLanguageTag(a->utf8, c->locale, MAX_TEXT - 1, &parsed, &c->status);
        if ((size_t)parsed != a->length)
            c->status = U_ILLEGAL_ARGUMENT_ERROR;
    }
    return a->utf8 != NULL;
}

static JSValue call_icu(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv,
                        int which) {
    call c;
    c.ctx = ctx;
    c.status = U_ZERO_ERROR;
    c.locale[MAX_TEXT - 1] = c.name[MAX_TEXT - 1] = '\0';
    const char *parameters = calls[which].parameters;
    int count = 0;
    bool ok = true;
    for (; ok && parameters[count]; count++) {
        c.a[count] = (argument){0};
        ok = read_argument(&c, &c.a[count], parameters[count], argv[count]);
    }
    JSValue result = !ok                   ? JS_EXCEPTION
                     : U_FAILURE(c.status) ? JS_UNDEFINED
                                           : calls[which].function(&c, c.a, &c.status);
    while (count-- > 0) {
        JS_FreeCString(ctx, c.a[count].utf8);
        JS_FreeCStringUTF16(ctx, c.a[count].text);
    }
    if (!ok || U_SUCCESS(c.status))
        return result;
    JS_FreeValue(ctx, result);
    return JS_ThrowRangeError(ctx, "Intl failed in %s: %s", calls[which].name,
                              u_errorName(c.status));
}

/* ICU takes a file that it has no room for as missing, and falls back to another locale. With the
 * engine's allocator, running out of memory stops the run. */
static void *allocate(const void *rt, size_t size) {
    return js_malloc_rt((JSRuntime *)rt, size);
}

static void *reallocate(const void *rt, void *block, size_t size) {
    return js_realloc_rt((JSRuntime *)rt, block, size);
}

static void release(const void *rt, void *block) {
    js_free_rt((JSRuntime *)rt, block);
}

int add_intl(JSContext *ctx, JSValueConst native) {
    JSRuntime *rt = JS_GetRuntime(ctx);
    UErrorCode status = U_ZERO_ERROR;
    u_setMemoryFunctions(rt, allocate, reallocate, release, &status);
    u_setDataDirectory("/opt/js/icu");
    uloc_setDefault("en_US", &status);
    ucal_setDefaultTimeZone(u"UTC", &status);
    number_result = unumf_openResult(&status);
    JSValue icu = JS_NewObject(ctx);
    for (size_t i = 0; i < COUNT(calls); i++)
        JS_SetPropertyStr(ctx, icu, calls[i].name,
                          JS_NewCFunctionMagic(ctx, call_icu, calls[i].name, MAX_ARGUMENTS,
                                               JS_CFUNC_generic_magic, (int)i));
    JSClassDef definition = {.class_name = "Object", .finalizer = close_handle};
    if (U_FAILURE(status) || JS_NewClass(rt, JS_NewClassID(rt, &handle_class), &definition) < 0)
        return -1;
    return JS_SetPropertyStr(ctx, native, "icu", icu);
}
