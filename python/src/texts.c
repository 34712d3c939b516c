/* The library's helpers for front ends: reading options and JSON, and cutting text for a model. */
#include "binding.h"

#include <string.h>

METHOD(core_parse_duration) {
    const char *text = read_path(in, "a duration");
    if (!text)
        return NULL;
    double seconds;
    return ortet_parse_duration(&seconds, NULL, text, err) ? raise_status(err)
                                                           : PyFloat_FromDouble(seconds);
}

METHOD(core_parse_size) {
    const char *text = read_path(in, "a size");
    if (!text)
        return NULL;
    uint64_t bytes;
    return ortet_parse_size(&bytes, NULL, text, err) ? raise_status(err)
                                                     : PyLong_FromUnsignedLongLong(bytes);
}

METHOD(core_parse_mount) {
    const char *text = read_path(in, "a mount");
    char *copy = text ? arena_zeroed(in->memory, strlen(text) + 1, 1) : NULL;
    if (!copy)
        return NULL;
    ortet_mount mount = {.size = sizeof mount};
    if (ortet_parse_mount(&mount, NULL, memcpy(copy, text, strlen(text) + 1), err))
        return raise_status(err);
    return Py_BuildValue("yyi", mount.host_path, mount.guest_path, mount.mode);
}

METHOD(core_parse_json) {
    ortet_span json = read_span(in, "JSON");
    ortet_value *value;
    return json.data ? value_take(ortet_value_from_json(&value, json, err), &value, err) : NULL;
}

METHOD(core_shorten) {
    ortet_span text = read_span(in, "text");
    Py_ssize_t most = text.data ? PyNumber_AsSsize_t(read_object(in), NULL) : 0;
    if (PyErr_Occurred())
        return NULL;
    ortet_buffer shown;
    size_t cut = 0;
    ortet_status status = ortet_shorten(&shown, &cut, text, most < 0 ? 0 : (size_t)most, err);
    return Py_BuildValue("Nn", text_take(status, &shown, err), (Py_ssize_t)cut);
}

METHOD(core_picture_type) {
    ortet_span data = read_span(in, "a picture");
    return data.data ? Py_BuildValue("z", ortet_picture_type(data)) : NULL;
}
