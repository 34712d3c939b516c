# Each fuzz_NAME.c is linked with test_inputs.c for ctest or, by `make fuzz`, with libfuzzer.c.
add_library(ortet_fuzz_harness OBJECT harness.c groups.c mutator.c relay.c)
target_include_directories(ortet_fuzz_harness PUBLIC ../c)
target_link_libraries(ortet_fuzz_harness PUBLIC ortet_test_support)

foreach(driver libfuzzer test_inputs)
  add_library(ortet_fuzz_${driver} OBJECT ${driver}.c)
  target_link_libraries(ortet_fuzz_${driver} PRIVATE ortet_fuzz_harness)
endforeach()

if(ORTET_FUZZ) # Only the library's own edges guide the search.
  target_compile_options(ortet_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  add_dependencies(fuzzers ${name})
  target_link_libraries(${name} PRIVATE ortet_fuzz_harness)
  if(ORTET_FUZZ)
    target_link_libraries(${name} PRIVATE ortet_fuzz_libfuzzer)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name} PRIVATE ortet_fuzz_test_inputs)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  endif()
endforeach()

add_executable(test_findings test_findings.c)
target_link_libraries(test_findings PRIVATE ortet_fuzz_harness)
add_test(NAME test_findings COMMAND test_findings)
