# The library's pinned dependencies: the targets ortet_wasmtime and ortet_deps.

set(ORTET_HOST_DIR ${PROJECT_BINARY_DIR}/host)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             ${PROJECT_SOURCE_DIR}/guests/sources.lock)
execute_process(COMMAND ${Python_EXECUTABLE} ${ORTET_BUILDER} host --out ${ORTET_HOST_DIR}
                        --platform=${ORTET_PLATFORM} # from tools/toolchain.py
                COMMAND_ERROR_IS_FATAL ANY)

set(wasmtime_root ${ORTET_HOST_DIR})
if(ORTET_WASMTIME_ROOT)
  set(wasmtime_root ${ORTET_WASMTIME_ROOT})
  foreach(file include/wasmtime.h lib/libwasmtime.so)
    if(NOT EXISTS ${wasmtime_root}/${file})
      message(FATAL_ERROR "ORTET_WASMTIME_ROOT (${wasmtime_root}) has no ${file}")
    endif()
  endforeach()
  # Ahead of the pinned headers, which share a folder with the other dependencies'.
  include_directories(SYSTEM BEFORE ${wasmtime_root}/include)
endif()

# The loader knows a library that has no SONAME by its file name, so a name of our own keeps it
# apart from any other wasmtime in the process. An external build may have a SONAME, and keeps it.
set(wasmtime_name libortet-wasmtime${CMAKE_SHARED_LIBRARY_SUFFIX})
if(ORTET_WASMTIME_ROOT)
  execute_process(COMMAND ${CMAKE_READELF} -d ${wasmtime_root}/lib/libwasmtime.so
                  OUTPUT_VARIABLE dynamic_section COMMAND_ERROR_IS_FATAL ANY)
  if(dynamic_section MATCHES "SONAME[^[]*\\[([^]]+)\\]")
    set(wasmtime_name ${CMAKE_MATCH_1})
  endif()
endif()
set(ORTET_WASMTIME_LIBRARY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${wasmtime_name})
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(COPY_FILE ${wasmtime_root}/lib/libwasmtime${CMAKE_SHARED_LIBRARY_SUFFIX}
     ${ORTET_WASMTIME_LIBRARY} ONLY_IF_DIFFERENT)

add_library(ortet_wasmtime SHARED IMPORTED GLOBAL)
set_target_properties(ortet_wasmtime PROPERTIES
  IMPORTED_LOCATION ${ORTET_WASMTIME_LIBRARY}
  IMPORTED_NO_SONAME ON
  INTERFACE_INCLUDE_DIRECTORIES ${wasmtime_root}/include)

add_library(ortet_deps STATIC
  ${ORTET_HOST_DIR}/src/yyjson.c ${ORTET_HOST_DIR}/src/zstd.c
  ${ORTET_HOST_DIR}/src/sha1.c ${ORTET_HOST_DIR}/src/sha2.c)
foreach(part adler32 compress crc32 deflate inffast inflate inftrees trees zutil)
  target_sources(ortet_deps PRIVATE ${ORTET_HOST_DIR}/src/zlib/${part}.c)
endforeach()
foreach(part api http llhttp)
  target_sources(ortet_deps PRIVATE ${ORTET_HOST_DIR}/src/llhttp/${part}.c)
endforeach()
file(GLOB brotli_sources ${ORTET_HOST_DIR}/src/brotli/*/*.c)
target_sources(ortet_deps PRIVATE ${brotli_sources})
foreach(part auto_possess chartables chkdint compile compile_class context dfa_match error extuni
             find_bracket match match_data newline ord2utf script_run string_utils study tables ucd
             valid_utf xclass)
  set(file ${ORTET_HOST_DIR}/src/pcre2/pcre2_${part}.c)
  target_sources(ortet_deps PRIVATE ${file})
  set_source_files_properties(${file} PROPERTIES COMPILE_DEFINITIONS
                              "HAVE_CONFIG_H;HAVE_MEMMOVE;SUPPORT_UNICODE;LINK_SIZE=3")
endforeach()
target_compile_definitions(ortet_deps PUBLIC PCRE2_CODE_UNIT_WIDTH=8 PCRE2_STATIC)
target_include_directories(ortet_deps SYSTEM PUBLIC ${ORTET_HOST_DIR}/include)
target_compile_options(ortet_deps PRIVATE -ffunction-sections -fdata-sections -g1 -w)
if(ORTET_SANITIZE) # Fully optimised and instrumented, these files take minutes.
  target_compile_options(ortet_deps PRIVATE -Og -fno-sanitize=undefined)
endif()
# What Ortet never calls, and takes long to compile. Zstandard's level 1 is its fastest strategy.
set_source_files_properties(${ORTET_HOST_DIR}/src/yyjson.c PROPERTIES COMPILE_DEFINITIONS
                            "YYJSON_DISABLE_UTILS=1;YYJSON_DISABLE_NON_STANDARD=1")
foreach(strategy DFAST GREEDY LAZY LAZY2 BTLAZY2 BTOPT BTULTRA)
  set_property(SOURCE ${ORTET_HOST_DIR}/src/zstd.c APPEND PROPERTY COMPILE_DEFINITIONS
               ZSTD_EXCLUDE_${strategy}_BLOCK_COMPRESSOR)
endforeach()
# These headers ask for default visibility unless they are told otherwise.
target_compile_definitions(ortet_deps PUBLIC
  yyjson_api= ZSTDLIB_VISIBLE= ZSTDERRORLIB_VISIBLE= ZDICTLIB_VISIBLE=)
target_link_options(ortet_deps INTERFACE LINKER:$<IF:$<BOOL:${APPLE}>,-dead_strip,--gc-sections>)
target_link_libraries(ortet_deps PUBLIC Threads::Threads)
