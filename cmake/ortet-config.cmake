# find_package(ortet) gives the target ortet::ortet.

if(NOT TARGET ortet::ortet)
  get_filename_component(_ortet_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ortet::ortet SHARED IMPORTED)
  set_target_properties(ortet::ortet PROPERTIES
    IMPORTED_LOCATION "${_ortet_prefix}/lib/libortet.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_ortet_prefix}/include")
  unset(_ortet_prefix)
endif()
