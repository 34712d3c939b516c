file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# The tests link these objects directly, to reach private functions and to fail allocations.
add_library(ortet_objects OBJECT ${sources})
target_include_directories(ortet_objects PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/guests)
target_compile_definitions(ortet_objects PUBLIC _GNU_SOURCE)
target_link_libraries(ortet_objects
  PUBLIC ortet_deps ortet_wasmtime Threads::Threads ${CMAKE_DL_LIBS} m
  PRIVATE ortet_warnings)

add_library(ortet SHARED)
target_include_directories(ortet PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ortet PRIVATE ortet_objects)
# Threads, signal handlers and fork hooks point into the library, so it is never unloaded.
target_link_options(ortet PRIVATE LINKER:-z,nodelete)
