if(NOT TARGET Python::SABIModule)
  message(FATAL_ERROR "The Python package needs the C headers of ${Python_EXECUTABLE} "
          "(Debian: python3-dev). -DORTET_PYTHON=OFF builds the rest without it.")
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
Python_add_library(_core MODULE USE_SABI 3.10 WITH_SOABI ${sources})
target_link_libraries(_core PRIVATE ortet ortet_warnings)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ortet
  INSTALL_RPATH "$ORIGIN/lib")

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
else()
  # With build/python on PYTHONPATH the package runs from its sources.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/ortet)
  file(GLOB earlier ${CMAKE_CURRENT_BINARY_DIR}/ortet/*)
  foreach(link IN LISTS earlier)
    if(NOT EXISTS ${link}) # Its source has moved.
      file(REMOVE ${link})
    endif()
  endforeach()
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ortet/*)
  list(FILTER entries EXCLUDE REGEX __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry}
         SYMBOLIC)
  endforeach()
endif()
