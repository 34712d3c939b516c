/* Finding a top-level declaration by name. QuickJS reads them all at each new one. */

enum { FEWEST_INDEXED_GLOBALS = 32 };

/* Where `name` is in the index, or belongs. An entry is a declaration's number plus one. */
static int *index_place(const JSFunctionDef *fd, JSAtom name) {
    uint32_t mask = fd->global_index.size - 1, at = name * 0x9E3779B1u & mask;
    int *entries = fd->global_index.entries;
    while (entries[at] && fd->global_vars[entries[at] - 1].var_name != name)
        at = (at + 1) & mask;
    return &entries[at];
}

/* Whether the index is whole. It holds the first declaration of each name. */
static bool index_globals(JSFunctionDef *fd) {
    if (fd->global_var_count < FEWEST_INDEXED_GLOBALS)
        return false;
    if (fd->global_index.size < 2 * fd->global_var_count) {
        int size = 4 << (31 - clz32(fd->global_var_count));
        int *entries = js_mallocz_rt(fd->ctx->rt, size * sizeof *entries);
        if (!entries)
            return false;
        js_free(fd->ctx, fd->global_index.entries);
        fd->global_index = (struct global_index){entries, size, 0};
    }
    for (; fd->global_index.count < fd->global_var_count; fd->global_index.count++) {
        int *place = index_place(fd, fd->global_vars[fd->global_index.count].var_name);
        if (!*place)
            *place = fd->global_index.count + 1;
    }
    return true;
}

static bool find_indexed_global(JSGlobalVar **out, JSFunctionDef *fd, JSAtom name) {
    if (!index_globals(fd))
        return false;
    int entry = *index_place(fd, name);
    *out = entry ? &fd->global_vars[entry - 1] : NULL;
    return true;
}
