cmake_minimum_required(VERSION 3.22)
project(hexlm VERSION 0.1.0 LANGUAGES C CXX)

option(HEXLM_TESTS "Build the tests" ON)
option(HEXLM_WERROR "Treat warnings as errors" OFF)
option(HEXLM_KERNELS_ONLY "Build only the CPU kernels and their tests, for cross-compiling" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# Each layer may use only those before it.
set(HEXLM_LAYERS base formats text graph models backend cpu npu package engine quant compiler verify toolchain)
foreach(layer IN LISTS HEXLM_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(HEXLM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
