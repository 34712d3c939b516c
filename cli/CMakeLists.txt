file(GLOB libedit_sources ${ORTET_HOST_DIR}/src/libedit/*.c)
add_library(ortet_libedit STATIC ${libedit_sources})
target_include_directories(ortet_libedit PRIVATE terminal ${ORTET_HOST_DIR}/src/libedit)
target_compile_definitions(ortet_libedit PRIVATE _GNU_SOURCE)
target_compile_options(ortet_libedit PRIVATE -Og -g0 -w)

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c report/*.c setup/*.c terminal/*.c)
add_executable(ortet_cli ${sources})
target_include_directories(ortet_cli PRIVATE .)
target_include_directories(ortet_cli SYSTEM PRIVATE ${ORTET_HOST_DIR}/include)
target_compile_definitions(ortet_cli PRIVATE _GNU_SOURCE)
target_link_libraries(ortet_cli PRIVATE ortet ortet_libedit ortet_warnings)
set_target_properties(ortet_cli PROPERTIES
  OUTPUT_NAME ortet
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../lib"
  BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ortet_cli RUNTIME DESTINATION bin)

add_executable(ortet_launcher launcher/launcher.c)
target_link_libraries(ortet_launcher PRIVATE ortet_warnings)
set_target_properties(ortet_launcher PROPERTIES OUTPUT_NAME ortet)
if(SKBUILD)
  install(TARGETS ortet_launcher RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()

set(manual ${PROJECT_BINARY_DIR}/share/man/man1/ortet.1)
add_custom_command(OUTPUT ${manual}
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/manpage.py ${manual}
          ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:ortet_cli>
  DEPENDS ortet_cli ${PROJECT_SOURCE_DIR}/tools/manpage.py)
add_custom_target(ortet_manual ALL DEPENDS ${manual})
set(share share)
if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
endif()
install(FILES ${manual} DESTINATION ${share}/man/man1)
install(FILES completion.bash DESTINATION ${share}/bash-completion/completions RENAME ortet)
