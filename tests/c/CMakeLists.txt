# The library's allocations and system calls go through faults.c, which can make any one fail.
add_library(ortet_test_support STATIC support.c faults.c $<TARGET_OBJECTS:ortet_objects>)
target_link_libraries(ortet_test_support PUBLIC ortet_cmocka ortet_warnings ortet_internals)
target_include_directories(ortet_test_support PUBLIC .)
target_compile_definitions(ortet_test_support PUBLIC
  TEST_GUESTS="${ORTET_GUESTS_DIR}" TEST_SOURCE="${PROJECT_SOURCE_DIR}"
  $<$<BOOL:${ORTET_SANITIZE}>:TEST_SANITIZED>)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS faults.c)
file(STRINGS faults.c wrapped REGEX "^(WRAP|DECLARE)\\(")
list(TRANSFORM wrapped REPLACE "^[^,]*, ([a-z_]+),.*" "LINKER:--wrap=\\1")
target_link_options(ortet_test_support INTERFACE ${wrapped})

file(GLOB_RECURSE tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ortet_test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endforeach()

# `make test` leaves this to `make test-packs`, since it needs the shell pack.
set_tests_properties(test_faults_programs PROPERTIES LABELS full)

# Again as on systems that lack Linux's fast ways of finding written pages.
foreach(tracking pagemap posix)
  add_test(NAME test_sandbox_${tracking} COMMAND test_sandbox)
  set_tests_properties(test_sandbox_${tracking} PROPERTIES
    TIMEOUT 900 ENVIRONMENT ORTET_PAGE_TRACKING=${tracking})
endforeach()

# Again with their own guests, the hostile ones too, as native code.
set(programs guests guests stacks libraries faults_libraries processes wasi)
set(filters a_misbehaving_* no_sandbox_* * * * * *)
foreach(program filter IN ZIP_LISTS programs filters)
  string(MAKE_C_IDENTIFIER "precompiled_${program}_${filter}" name)
  add_test(NAME ${name} COMMAND test_${program})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 900 FAIL_REGULAR_EXPRESSION "PASSED  . 0 test"
    ENVIRONMENT "TEST_FILTER=${filter};TEST_PRECOMPILED=1")
endforeach()

# What `make tsan` builds and runs: each program, with those of its tests that use threads.
if(ORTET_SANITIZE STREQUAL thread)
  add_custom_target(threaded_tests)
  set(programs threads soak sandbox sandbox calls policy replay)
  set(filters * * threads_* an_interrupt_* another_thread_* threads_* *_many_threads_*)
  # wasmtime's handler allocates, which is safe for a signal that only guest code raises.
  set(options report_signal_unsafe=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp)
  foreach(program filter IN ZIP_LISTS programs filters)
    string(MAKE_C_IDENTIFIER "tsan_${program}_${filter}" name)
    add_dependencies(threaded_tests test_${program})
    add_test(NAME ${name} COMMAND test_${program})
    set_tests_properties(${name} PROPERTIES
      TIMEOUT 900 LABELS threads FAIL_REGULAR_EXPRESSION "PASSED  . 0 test"
      ENVIRONMENT "TEST_FILTER=${filter};TSAN_OPTIONS=${options}")
  endforeach()
endif()
