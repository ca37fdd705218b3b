add_library(hexlm_options INTERFACE)
# Without contraction a sum rounds alike in every instantiation of a kernel, which bit-identical rows rely on.
target_compile_options(hexlm_options INTERFACE -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow
                       -Wno-missing-field-initializers -Werror=switch $<$<BOOL:${HEXLM_WERROR}>:-Werror>)
target_compile_options(hexlm_options INTERFACE -ffunction-sections -fdata-sections)
target_link_options(hexlm_options INTERFACE LINKER:--gc-sections)
if(ANDROID)
  target_link_options(hexlm_options INTERFACE LINKER:-z,max-page-size=16384)  # which Android 15 may have
endif()
target_include_directories(hexlm_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(hexlm_options INTERFACE HEXLM_VERSION="${PROJECT_VERSION}")

# For layers whose loops matter. Under sanitizers, -O3 would take minutes to compile.
set(HEXLM_VECTORIZED -O3 -fno-math-errno)
if(HEXLM_SANITIZE)
  set(HEXLM_VECTORIZED -O1 -Wno-pass-failed)
  target_compile_options(hexlm_options INTERFACE -fsanitize=${HEXLM_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(hexlm_options INTERFACE -fsanitize=${HEXLM_SANITIZE})
endif()

# hexlm_layer(<name> [USES <layer>...] [LIBRARIES <target>...]) builds every source below the current folder.
# A layer may use only layers that already exist, and may include only the headers of those that it uses.
function(hexlm_layer name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.hpp)
  add_library(hexlm_${name} STATIC ${files})
  target_link_libraries(hexlm_${name} PUBLIC hexlm_options ${ARG_LIBRARIES})

  set(visible ${name})
  foreach(used IN LISTS ARG_USES)
    if(NOT TARGET hexlm_${used})
      message(FATAL_ERROR "Layer ${name} uses ${used}, which does not come before it")
    endif()
    target_link_libraries(hexlm_${name} PUBLIC hexlm_${used})
    get_target_property(inherited hexlm_${used} HEXLM_VISIBLE)
    list(APPEND visible ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  set_target_properties(hexlm_${name} PROPERTIES HEXLM_VISIBLE "${visible}")

  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"[a-z]+/")
    list(TRANSFORM includes REPLACE "^#include \"([a-z]+)/.*" "\\1")
    list(REMOVE_ITEM includes ${visible})
    if(includes)
      message(FATAL_ERROR "${file} includes from ${includes}, which layer ${name} does not use")
    endif()
  endforeach()
endfunction()
