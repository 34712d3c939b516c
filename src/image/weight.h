/* What letting go of an image would give back. */
#ifndef ORTET_IMAGE_WEIGHT_H
#define ORTET_IMAGE_WEIGHT_H

#include "image/image.h"

/* About how much memory `self` keeps alive that `other`, which may be NULL, does not. */
size_t ortet__image_bytes_beyond(const image *self, const image *other);

#endif
