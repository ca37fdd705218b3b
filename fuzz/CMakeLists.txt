# One libFuzzer program for each *_fuzz.cpp. For coverage to guide it, build everything with Clang and with
# -fsanitize=fuzzer-no-link,address,undefined.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "The fuzz targets need Clang's libFuzzer: configure with -DCMAKE_CXX_COMPILER=clang++")
endif()

file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  foreach(layer formats text package)
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:hexlm_${layer}>)
  endforeach()
endforeach()
