# The library's allocations and system calls go through faults.c, which can make any one fail.
add_library(ortet_test_support STATIC support.c faults.c $<TARGET_OBJECTS:ortet_objects>)
target_link_libraries(ortet_test_support PUBLIC ortet_cmocka ortet_warnings ortet_internals)
target_compile_definitions(ortet_test_support PUBLIC
  TEST_GUESTS="${ORTET_GUESTS_DIR}" TEST_SOURCE="${PROJECT_SOURCE_DIR}"
  $<$<BOOL:${ORTET_SANITIZE}>:TEST_SANITIZED>)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS faults.c)
file(STRINGS faults.c wrapped REGEX "^(WRAP|DECLARE)\\(")
list(TRANSFORM wrapped REPLACE "^[^,]*, ([a-z_]+),.*" "LINKER:--wrap=\\1")
target_link_options(ortet_test_support INTERFACE ${wrapped})

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ortet_test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endforeach()

# Again as on systems that lack Linux's fast ways of finding written pages.
foreach(tracking pagemap posix)
  add_test(NAME test_sandbox_${tracking} COMMAND test_sandbox)
  set_tests_properties(test_sandbox_${tracking} PROPERTIES
    TIMEOUT 900 ENVIRONMENT ORTET_PAGE_TRACKING=${tracking})
endforeach()
