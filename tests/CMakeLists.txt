file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(hexlm_test_support STATIC ${support})
target_link_libraries(hexlm_test_support PUBLIC hexlm_base dep::gtest)
target_include_directories(hexlm_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(hexlm_test_support PUBLIC HEXLM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(HEXLM_SANITIZE)
  target_compile_definitions(hexlm_test_support PUBLIC HEXLM_SANITIZE)
endif()

# hexlm_test(<name> <library>...) makes one test program of the sources in the current folder.
function(hexlm_test name)
  file(GLOB files CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${files})
  target_link_libraries(${name}_test PRIVATE hexlm_test_support ${ARGN})
  # Optimizing test bodies costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

set(python ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python)
add_subdirectory(api)
if(CMAKE_CROSSCOMPILING)
  add_subdirectory(cpu)
  add_subdirectory(cpu/arm)
  add_test(NAME device COMMAND ${python} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/device)
elseif(HEXLM_RUNTIME_ONLY)
  add_test(NAME server_load COMMAND ${python} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/cli/test_server_load.py)
  set_tests_properties(server_load PROPERTIES ENVIRONMENT
                       "HEXLM=$<TARGET_FILE:hexlm>;$<$<BOOL:${HEXLM_SANITIZE}>:HEXLM_SANITIZE=1>")
endif()
if(HEXLM_RUNTIME_ONLY)
  return()
endif()

foreach(layer base formats text cpu stand_in phone)
  add_subdirectory(${layer})
endforeach()

# The layers above share one program: most of the time to build each would go into GoogleTest's headers.
file(GLOB upper CONFIGURE_DEPENDS grammar/*.cpp graph/*.cpp npu/*.cpp package/*.cpp engine/*.cpp quant/*.cpp compiler/*.cpp verify/*.cpp)
add_executable(toolchain_test ${upper})
target_link_libraries(toolchain_test PRIVATE hexlm_test_support hexlm_toolchain)
target_compile_options(toolchain_test PRIVATE -O0)
target_compile_definitions(toolchain_test PRIVATE HEXLM_STAND_IN="$<TARGET_FILE_DIR:stand_in_qnn>")
add_dependencies(toolchain_test stand_in_qnn)
add_test(NAME toolchain COMMAND toolchain_test --gtest_brief=1)
# Some planted faults make QNN read past its buffers. A thread's own heap ends so soon that this often crashes instead.
set_tests_properties(toolchain PROPERTIES ENVIRONMENT MALLOC_ARENA_MAX=1)

add_test(NAME cli COMMAND ${python} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/cli)
add_test(NAME text_differential COMMAND ${python} ${PROJECT_SOURCE_DIR}/tools/compare_text.py $<TARGET_FILE:text_driver>)
set_tests_properties(cli text_differential PROPERTIES LABELS python ENVIRONMENT HEXLM=$<TARGET_FILE:hexlm>)
