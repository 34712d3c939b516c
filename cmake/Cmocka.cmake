# ortet_cmocka, built from its pinned source so that the tests need nothing installed.

execute_process(
  COMMAND ${Python_EXECUTABLE} -B -c "from builder import sources; print(sources.unpack('cmocka'))"
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/guests
  OUTPUT_VARIABLE cmocka_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_library(ortet_cmocka STATIC ${cmocka_dir}/src/cmocka.c)
target_include_directories(ortet_cmocka SYSTEM PUBLIC ${cmocka_dir}/include)
target_compile_options(ortet_cmocka PRIVATE -w)
target_compile_definitions(ortet_cmocka PRIVATE
  HAVE_CLOCK_REALTIME HAVE_GCC_THREAD_LOCAL_STORAGE HAVE_INTTYPES_H HAVE_SIGLONGJMP HAVE_SIGNAL_H
  HAVE_STRINGS_H HAVE_STRSIGNAL HAVE_STRUCT_TIMESPEC)
