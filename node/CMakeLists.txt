execute_process(
  COMMAND ${Python_EXECUTABLE} -B -c
          "from builder import sources; print(sources.unpack('node-api-headers'))"
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/guests
  OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(ortet_node MODULE ${sources})
target_include_directories(ortet_node SYSTEM PRIVATE ${headers}/include)
target_compile_definitions(ortet_node PRIVATE NAPI_VERSION=8 _GNU_SOURCE)
target_link_libraries(ortet_node PRIVATE ortet ortet_warnings Threads::Threads)
# Its threads outlive a worker that has loaded it.
target_link_options(ortet_node PRIVATE LINKER:-z,nodelete)
set_target_properties(ortet_node PROPERTIES
  PREFIX "" OUTPUT_NAME ortet SUFFIX .node INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)

# build/node is the package. Node follows links to their targets, so the sources are copied.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/native)
file(CREATE_LINK ../../lib ${CMAKE_CURRENT_BINARY_DIR}/native/lib SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} package.json *.d.ts lib/*)
foreach(file IN LISTS files)
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${file} DEPENDS ${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${file})
endforeach()
list(TRANSFORM files PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_target(ortet_node_files DEPENDS ${files})
add_dependencies(ortet_node ortet_node_files)
