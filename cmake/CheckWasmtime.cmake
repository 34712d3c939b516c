# Headers and a library that disagree would corrupt memory, so the build asks the library itself.

set(probe ${CMAKE_CURRENT_LIST_DIR}/check_wasmtime.c)
try_run(differs compiles SOURCES ${probe} NO_CACHE LINK_LIBRARIES ortet_wasmtime
        COMPILE_OUTPUT_VARIABLE compiler_said RUN_OUTPUT_VARIABLE probe_said)
if(NOT compiles)
  message(FATAL_ERROR "Cannot build against wasmtime:\n${compiler_said}")
elseif(NOT differs EQUAL 0)
  message(FATAL_ERROR "wasmtime's headers and library are not of one release: ${probe_said}")
endif()

# This tells the linters how it is compiled.
add_executable(check_wasmtime EXCLUDE_FROM_ALL ${probe})
target_link_libraries(check_wasmtime PRIVATE ortet_wasmtime ortet_warnings)
