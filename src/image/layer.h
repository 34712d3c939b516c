/* Choosing which of an image's changes go into a new file over its backing.
 *
 * A file has to cover whole ranges, and a backing has few of them. So changes that lie close
 * together go into the file, along with the unchanged pages between them, and scattered ones stay
 * entries of the image. */
#ifndef ORTET_IMAGE_LAYER_H
#define ORTET_IMAGE_LAYER_H

#include "image/backing.h"

/* Changes of this many pages are worth a file as soon as their image is shared. */
enum { LARGE_CHANGE = 2048 };

/* A backing for an image of `size` bytes, of which changes[i] pages of block i differ from `under`.
 * It is still to be filled and sealed; NULL if it would gain nothing, or the system has no room.
 *
 * The entries that are left and the pages that the new backing hides in older files take at most
 * `spare` bytes together, golden pages aside. */
image_backing *ortet__layer_for(const image_backing *under, size_t size, const uint8_t *changes,
                                size_t spare);

/* The same, with all of the image in one new file. */
image_backing *ortet__layer_whole(const image_backing *under, size_t size);

#endif
