# ortet_warnings, for all of our own code; and the sanitizers, for everything.

add_library(ortet_warnings INTERFACE)
target_compile_options(ortet_warnings INTERFACE
  -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wpointer-arith -Wwrite-strings
  -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough
  $<$<BOOL:${ORTET_WERROR}>:-Werror>)

if(ORTET_SANITIZE)
  set(sanitizers ${ORTET_SANITIZE})
  if(sanitizers MATCHES "^(ON|on|TRUE|YES|1)$")
    set(sanitizers address,undefined)
  endif()
  add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      -UNDEBUG)
  add_link_options(-fsanitize=${sanitizers})
endif()
