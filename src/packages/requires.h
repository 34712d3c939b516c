/* The versions of Python that a package's metadata asks for. */
#ifndef ORTET_PACKAGES_REQUIRES_H
#define ORTET_PACKAGES_REQUIRES_H

#include "ortet.h"

/* The value of Requires-Python in a METADATA file; empty if it has none. */
ortet_span ortet__required_python(ortet_span metadata);

typedef enum python_fit { PYTHON_FITS, PYTHON_TOO_NEW, PYTHON_TOO_OLD } python_fit;

/* Judges a version such as "3.13.5" by PEP 440's specifiers. As in pip, nonsense asks for nothing.
 */
python_fit ortet__python_fit(ortet_span version, ortet_span specifiers);

#endif
