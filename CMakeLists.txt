cmake_minimum_required(VERSION 3.26)

file(STRINGS include/ortet.h version_line REGEX "^#define ORTET_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(ortet VERSION ${version} LANGUAGES C
        DESCRIPTION "Forkable sandboxes for code that AI agents write")

option(ORTET_WERROR "Make warnings fatal" OFF)
option(ORTET_TESTS "Build the C tests, examples and benchmarks" OFF)
option(ORTET_COVERAGE "Count the branches that src/ takes, with gcc" OFF)
option(ORTET_FUZZ "Link the fuzz targets with libFuzzer, which needs clang" OFF)
option(ORTET_PYTHON "Build the Python package" ON)
option(ORTET_NODE "Build the Node package" OFF)
option(ORTET_BUILD_GUESTS "Build ORTET_PACKS as part of the default target" ON)
set(ORTET_PACKS "js;python" CACHE STRING "The guests to build and install")
set(ORTET_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize; ON means address,undefined")
set(ORTET_WASMTIME_ROOT "" CACHE PATH "An external wasmtime C API, with include/ and lib/")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A build folder has the shape of an install prefix. The library looks for ../share/ortet beside
# its own file, so the folder is always lib, never lib64 or a multiarch one.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(ORTET_SHARE_DIR ${PROJECT_BINARY_DIR}/share/ortet)
set(ORTET_GUESTS_DIR ${ORTET_SHARE_DIR}/guests)
set(ORTET_BUILDER ${PROJECT_SOURCE_DIR}/guests/build.py)

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.SABIModule)

include(cmake/Flags.cmake)
include(cmake/Dependencies.cmake)
if(NOT CMAKE_CROSSCOMPILING)
  include(cmake/CheckWasmtime.cmake)
endif()
include(cmake/Guests.cmake)

add_subdirectory(src)
add_library(ortet::ortet ALIAS ortet)
set_target_properties(ortet PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
if(NOT SKBUILD) # A wheel cannot hold the links of a versioned library.
  set_target_properties(ortet PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

if(ORTET_COVERAGE)
  include(cmake/Coverage.cmake)
endif()

add_subdirectory(cli)
if(ORTET_PYTHON)
  add_subdirectory(python)
endif()
if(ORTET_NODE OR (ORTET_TESTS AND ORTET_PYTHON)) # Python drives its tests.
  add_subdirectory(node)
endif()

if(ORTET_TESTS)
  enable_testing()
  include(cmake/Cmocka.cmake)
  add_subdirectory(tests/c)
  add_subdirectory(tests/fuzz)
  foreach(source examples/tree_search.c bench/c/fork_bench.c bench/c/module_bench.c
                 bench/c/tool_bench.c)
    cmake_path(GET source STEM program)
    cmake_path(GET source PARENT_PATH folder)
    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE ortet ortet_warnings)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
  endforeach()
  target_link_libraries(module_bench PRIVATE ortet_wasmtime) # its baseline
endif()

include(cmake/Install.cmake)
