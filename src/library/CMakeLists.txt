# The API in two flavours, which differ in what they can load. Each is a layer for our own programs, and a shared library.
function(hexlm_flavour flavour library)
  add_library(hexlm_${flavour}_flavour OBJECT ${flavour}.cpp)
  target_link_libraries(hexlm_${flavour}_flavour PUBLIC hexlm_api ${ARGN})

  add_library(${library} SHARED $<TARGET_OBJECTS:hexlm_api>)
  target_link_libraries(${library} PRIVATE hexlm_${flavour}_flavour)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_compile_features(${library} INTERFACE cxx_std_17)
  target_link_options(${library} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(NOT ANDROID AND NOT SKBUILD)  # neither an APK nor a wheel can hold a link
    set_target_properties(${library} PROPERTIES SOVERSION 1)
  endif()
endfunction()

hexlm_flavour(runtime hexlm_runtime)
set_target_properties(hexlm_runtime PROPERTIES OUTPUT_NAME hexlm EXPORT_NAME hexlm)
if(NOT HEXLM_RUNTIME_ONLY)
  hexlm_flavour(tools hexlm_tools hexlm_toolchain)
  set_target_properties(hexlm_tools PROPERTIES EXPORT_NAME tools)
endif()
