file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(hexlm_test_support STATIC ${support})
target_link_libraries(hexlm_test_support PUBLIC hexlm_base dep::gtest)
target_include_directories(hexlm_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(hexlm_test_support PUBLIC HEXLM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# hexlm_test(<name> <library>...) makes one test program of the sources in the current folder.
function(hexlm_test name)
  file(GLOB files CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${files})
  target_link_libraries(${name}_test PRIVATE hexlm_test_support ${ARGN})
  # Optimizing test bodies costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

foreach(layer IN LISTS HEXLM_LAYERS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()
