# Everything installed finds the rest by relative paths, so a prefix can be moved. In a wheel the
# prefix is the package's own folder.

include(CMakePackageConfigHelpers)

install(TARGETS ortet LIBRARY DESTINATION lib)
install(FILES ${ORTET_WASMTIME_LIBRARY} DESTINATION lib)
install(FILES include/ortet.h DESTINATION include)

configure_file(cmake/ortet.pc.in ortet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ortet.pc DESTINATION lib/pkgconfig)

write_basic_package_version_file(ortet-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ortet-config.cmake ${PROJECT_BINARY_DIR}/ortet-config-version.cmake
        DESTINATION lib/cmake/ortet)

install(DIRECTORY guests/ DESTINATION share/ortet/builder USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE PATTERN .*_cache EXCLUDE)
install(FILES LICENSE THIRD_PARTY.md DESTINATION share/ortet/licenses)
install(DIRECTORY ${ORTET_HOST_DIR}/licenses/ DESTINATION share/ortet/licenses)

# A guest is installed with its compiled code and golden image, so that its first start is quick.
foreach(pack IN LISTS ORTET_PACKS)
  set(installed "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/ortet/guests/${pack}")
  install(CODE "file(REMOVE_RECURSE \"${installed}\")")
  install(DIRECTORY ${ORTET_GUESTS_DIR}/${pack}/ DESTINATION share/ortet/guests/${pack})
  install(CODE "execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} \"$<TARGET_FILE:ortet_cli>\"
                                guests prepare --in-place \"${installed}\" COMMAND_ERROR_IS_FATAL ANY)")
endforeach()
