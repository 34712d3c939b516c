/* Choosing which of an image's changes go into a new file over its base.
 *
 * A file has to cover whole ranges, and a base has few of them. So changes that lie close together
 * go into the file, along with the unchanged pages between them, and scattered ones stay entries of
 * the image. */
#ifndef ORTET_IMAGE_LAYER_H
#define ORTET_IMAGE_LAYER_H

#include "image/base.h"

/* Changes of this many pages are worth a file as soon as their image is shared. */
enum { LARGE_CHANGE = 2048 };

/* A base for an image of `size` bytes, of which changes[i] pages of block i differ from `under`.
 * It is still to be filled and sealed; NULL if it would gain nothing, or the system has no room.
 *
 * The entries that are left and the pages that the new base hides in older files take at most
 * `spare` bytes together, golden pages aside. */
image_base *ortet__layer_for(const image_base *under, size_t size, const uint8_t *changes,
                             size_t spare);

/* The same, with all of the image in one new file. */
image_base *ortet__layer_whole(const image_base *under, size_t size);

#endif
