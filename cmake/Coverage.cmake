# Counts the branches of src/, for `make coverage`. With no optimisation they are those of the source.

target_compile_options(ortet_objects PRIVATE
  -O0 --coverage -fprofile-update=atomic -fprofile-exclude-files=/host/include/)
# libgcov would add its own names to those that the library exports.
target_link_options(ortet_internals INTERFACE --coverage LINKER:--exclude-libs,libgcov.a)
add_compile_options(-O0) # the tests, too, which then compile sooner

# These hash and pack whole guests, which unoptimised takes minutes.
target_compile_options(ortet_deps PRIVATE -Og)
set_source_files_properties(src/base/hash.c TARGET_DIRECTORY ortet_objects
                            PROPERTIES COMPILE_OPTIONS -O2)
