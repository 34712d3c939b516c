file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

add_library(ortet_internals INTERFACE)
target_include_directories(ortet_internals INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/guests)
target_compile_definitions(ortet_internals INTERFACE _GNU_SOURCE)
target_link_libraries(ortet_internals INTERFACE
  ortet_deps ortet_wasmtime Threads::Threads ${CMAKE_DL_LIBS} m)

# The tests link these objects directly, to reach private functions and to fail allocations.
add_library(ortet_objects OBJECT ${sources})
target_link_libraries(ortet_objects PUBLIC ortet_internals PRIVATE ortet_warnings)

add_library(ortet SHARED)
target_include_directories(ortet PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ortet PRIVATE ortet_objects)
# Threads, signal handlers and fork hooks point into the library, so it is never unloaded.
target_link_options(ortet PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)

if(APPLE)
  target_compile_options(ortet_internals INTERFACE -include ${CMAKE_CURRENT_SOURCE_DIR}/base/darwin.h)
endif()
