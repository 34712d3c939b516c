/* Finding a declaration by name while compiling. QuickJS reads them all at each new one. */

enum { FEWEST_INDEXED = 32 };

/* The name of a declaration, or JS_ATOM_NULL to leave it out. */
typedef JSAtom name_reader(const JSFunctionDef *fd, int number);

static JSAtom name_of_global(const JSFunctionDef *fd, int number) {
    return fd->global_vars[number].var_name;
}

/* A block's variables are found through its scope, and many of them share a name. */
static JSAtom name_of_unscoped(const JSFunctionDef *fd, int number) {
    return fd->vars[number].scope_level == 0 ? fd->vars[number].var_name : JS_ATOM_NULL;
}

/* Where `name` is in the index, or belongs. An entry is a declaration's number plus one. */
static int *index_place(const struct name_index *index, const JSFunctionDef *fd,
                        name_reader *name_of, JSAtom name) {
    uint32_t mask = index->size - 1, at = name * 0x9E3779B1u & mask;
    while (index->entries[at] && name_of(fd, index->entries[at] - 1) != name)
        at = (at + 1) & mask;
    return &index->entries[at];
}

/* Sets `out` to the first of `count` declarations that has the name, or to -1. Fails if they are
 * few or memory is short, and QuickJS then reads them all. */
static bool find_in_index(int *out, struct name_index *index, JSFunctionDef *fd, int count,
                          name_reader *name_of, JSAtom name) {
    if (count < FEWEST_INDEXED)
        return false;
    if (index->size < 2 * count) {
        int size = 4 << (31 - clz32(count));
        int *entries = js_mallocz_rt(fd->ctx->rt, size * sizeof *entries);
        if (!entries)
            return false;
        js_free(fd->ctx, index->entries);
        *index = (struct name_index){entries, size, 0};
    }
    for (; index->count < count; index->count++) {
        JSAtom each = name_of(fd, index->count);
        int *place = each == JS_ATOM_NULL ? NULL : index_place(index, fd, name_of, each);
        if (place && !*place)
            *place = index->count + 1;
    }
    *out = *index_place(index, fd, name_of, name) - 1;
    return true;
}

static bool find_indexed_global(int *out, JSFunctionDef *fd, JSAtom name) {
    return find_in_index(out, &fd->global_index, fd, fd->global_var_count, name_of_global, name);
}

static bool find_indexed_variable(int *out, JSFunctionDef *fd, JSAtom name) {
    return find_in_index(out, &fd->variable_index, fd, fd->var_count, name_of_unscoped, name);
}
