# The CPU backend and its tests, cross-compiled without any of the target's libraries. tools/test-arm runs it.
cmake_minimum_required(VERSION 3.22)
project(hexlm_arm VERSION 0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(HEXLM_WERROR ON)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
include(${root}/cmake/layers.cmake)

# The host's headers serve, through a folder that shows the cross compiler no others.
find_path(FMT_HEADERS fmt/format.h REQUIRED)
find_path(JSON_HEADERS nlohmann/json_fwd.hpp REQUIRED)
find_path(GOOGLETEST googletest/src/gtest-all.cc PATHS /usr/src/googletest REQUIRED)
set(headers ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${headers})
file(CREATE_LINK ${FMT_HEADERS}/fmt ${headers}/fmt SYMBOLIC)
file(CREATE_LINK ${JSON_HEADERS}/nlohmann ${headers}/nlohmann SYMBOLIC)
include_directories(SYSTEM ${headers} ${GOOGLETEST}/googletest/include ${GOOGLETEST}/googlemock/include)
include_directories(${root}/src ${root}/tests)
add_compile_definitions(FMT_HEADER_ONLY HEXLM_SOURCE_DIR="${root}")

add_library(googletest STATIC ${GOOGLETEST}/googletest/src/gtest-all.cc ${GOOGLETEST}/googlemock/src/gmock-all.cc
            ${GOOGLETEST}/googlemock/src/gmock_main.cc)
target_include_directories(googletest PRIVATE ${GOOGLETEST}/googletest ${GOOGLETEST}/googlemock)

# Stands in for the layers below the CPU backend, with only what that needs of them.
file(GLOB graph CONFIGURE_DEPENDS ${root}/src/graph/*.cpp)
set(below backend/sequence base/bytes base/cores base/matrix base/progress base/strings base/tensor base/thread_pool)
list(TRANSFORM below REPLACE ".+" "${root}/src/\\0.cpp")
add_library(hexlm_backend STATIC ${below} ${graph})
set_target_properties(hexlm_backend PROPERTIES HEXLM_VISIBLE "base;graph;backend")
target_link_libraries(hexlm_backend PUBLIC hexlm_options)
target_compile_options(hexlm_backend PRIVATE -O1)

add_subdirectory(${root}/src/cpu cpu)

file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/cpu/*.cpp)
add_executable(cpu_test ${tests} ${root}/tests/support/support.cpp)
target_link_libraries(cpu_test PRIVATE hexlm_cpu googletest)

enable_testing()
add_test(NAME linkage COMMAND ${root}/tests/cpu/check-linkage ${CMAKE_NM} $<TARGET_OBJECTS:hexlm_cpu>
         COMMAND_EXPAND_LISTS)

function(test_on cpu best_isa)
  add_test(NAME ${cpu} COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu ${cpu} $<TARGET_FILE:cpu_test> ${ARGN})
  set_tests_properties(${cpu} PROPERTIES ENVIRONMENT HEXLM_TEST_BEST_ISA=${best_isa})
endfunction()

# The first runs every test on every instruction set. The others show that a lesser CPU meets no instruction it lacks.
test_on(max i8mm)
set(lesser --gtest_filter=Dispatch.*:QuantizedProduct.*:CpuModel.Quantized*)
test_on(cortex-a76 dotprod ${lesser})
test_on(cortex-a53 neon ${lesser})

# The limits are a tenth above what GCC 12 makes, and so catch a tile that spills or a loop that is not unrolled.
function(count_loop name)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/check-inner-loop ${CMAKE_OBJDUMP} $<TARGET_FILE:hexlm_cpu> ${ARGN})
endfunction()
count_loop(dotprod_prefill_loop "Dotprod.*, float>::pass_rows<4" sdot 256 455)
count_loop(dotprod_decode_loop "Dotprod.*, float>::stream<16" sdot 64 390)
count_loop(i8mm_prefill_loop "I8mm, float>::pass_rows<4" smmla 128 465)
