/* An image as PAGE sections, which hold its difference from another. See docs/formats.md. */
#ifndef ORTET_IMAGE_IMAGE_STATE_H
#define ORTET_IMAGE_IMAGE_STATE_H

#include "base/sections.h"
#include "image/image.h"

void ortet__image_pack(packer *out, const image *now, const image *reference);

/* The sections are hostile. `size` may be less than the reference's, but not than its golden
 * image's. What is returned is to be released, even after a failure. */
image *ortet__image_unpack(unpacker *in, const image *reference, size_t size);

#endif
