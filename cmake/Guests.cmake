# The `guests` target. The builder keeps its own cache, so it runs every time and is quick if warm.

set(ORTET_PRECOMPILED "js;python" CACHE STRING "Those of ORTET_PACKS that get native code")
set(ORTET_TRAINER "" CACHE PATH "A finished build folder, with which that code is trained")

file(MAKE_DIRECTORY ${ORTET_SHARE_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/guests ${ORTET_SHARE_DIR}/builder SYMBOLIC)

if(ORTET_BUILD_GUESTS AND ORTET_PACKS)
  add_custom_target(guests ALL
    COMMAND ${Python_EXECUTABLE} ${ORTET_BUILDER} build ${ORTET_PACKS} --out ${ORTET_GUESTS_DIR}
            --precompile ${ORTET_PRECOMPILED} "$<$<BOOL:${ORTET_TRAINER}>:--train;${ORTET_TRAINER}>"
    COMMENT "Building the guests: ${ORTET_PACKS}"
    COMMAND_EXPAND_LISTS USES_TERMINAL VERBATIM)
endif()
