# Third-party libraries: the system's copy where there is one, else a pinned release.
include(FetchContent)
if(NOT ANDROID)  # where it would find the host's libraries
  find_package(PkgConfig QUIET)
endif()
find_package(Threads REQUIRED)

# hexlm_dependency(<name> MODULE <pkg-config module> URL <archive> TARGET <its CMake target> [SUBDIR <dir>] [OPTIONS k=v...])
# defines the target dep::<name>.
function(hexlm_dependency name)
  cmake_parse_arguments(ARG "" "URL;TARGET;SUBDIR" "MODULE;OPTIONS" ${ARGN})
  add_library(dep::${name} INTERFACE IMPORTED GLOBAL)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(system_${name} QUIET IMPORTED_TARGET GLOBAL ${ARG_MODULE})
  endif()
  if(system_${name}_FOUND)
    target_link_libraries(dep::${name} INTERFACE PkgConfig::system_${name})
    return()
  endif()
  message(STATUS "No system ${ARG_MODULE}: fetching ${ARG_URL}")
  set(CMAKE_UNITY_BUILD OFF)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # CMake 4 refuses what asks for less
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(BUILD_SHARED_LIBS OFF)
  foreach(option IN LISTS ARG_OPTIONS)
    string(REPLACE "=" ";" option ${option})
    set(${option})
  endforeach()
  FetchContent_Declare(${name} URL ${ARG_URL} SOURCE_SUBDIR ./${ARG_SUBDIR})
  FetchContent_MakeAvailable(${name})
  target_link_libraries(dep::${name} INTERFACE ${ARG_TARGET})
  set_property(DIRECTORY ${${name}_SOURCE_DIR}/${ARG_SUBDIR} PROPERTY EXCLUDE_FROM_ALL ON)  # nor is it installed
endfunction()

set(github https://github.com)
hexlm_dependency(fmt MODULE fmt>=8 TARGET fmt::fmt URL ${github}/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz)
hexlm_dependency(json MODULE nlohmann_json>=3.10 TARGET nlohmann_json::nlohmann_json
                 URL ${github}/nlohmann/json/archive/refs/tags/v3.11.2.tar.gz)
hexlm_dependency(xxhash MODULE libxxhash>=0.8 TARGET xxHash::xxhash SUBDIR cmake_unofficial
                 URL ${github}/Cyan4973/xxHash/archive/refs/tags/v0.8.2.tar.gz OPTIONS XXHASH_BUILD_XXHSUM=OFF)
hexlm_dependency(pcre2 MODULE libpcre2-8 TARGET pcre2-8-static
                 URL ${github}/PCRE2Project/pcre2/releases/download/pcre2-10.42/pcre2-10.42.tar.gz
                 OPTIONS PCRE2_SUPPORT_JIT=ON PCRE2_BUILD_TESTS=OFF PCRE2_BUILD_PCRE2GREP=OFF)
hexlm_dependency(utf8proc MODULE libutf8proc TARGET utf8proc
                 URL ${github}/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz)
hexlm_dependency(cli11 MODULE CLI11>=2.1 TARGET CLI11::CLI11
                 URL ${github}/CLIUtils/CLI11/archive/refs/tags/v2.3.2.tar.gz)

# libjpeg-turbo refuses to be a subfolder of another build.
if(ANDROID)
  include(ExternalProject)
  set(jpeg ${PROJECT_BINARY_DIR}/jpeg)
  ExternalProject_Add(jpeg_turbo URL ${github}/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/2.1.5.1.tar.gz
                      CMAKE_ARGS --toolchain ${CMAKE_TOOLCHAIN_FILE} -DANDROID_ABI=${ANDROID_ABI}
                                 -DANDROID_PLATFORM=${ANDROID_PLATFORM} -DCMAKE_INSTALL_PREFIX=${jpeg} -DCMAKE_INSTALL_LIBDIR=lib
                                 -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF
                                 -DCMAKE_POLICY_VERSION_MINIMUM=3.5
                      BUILD_BYPRODUCTS ${jpeg}/lib/libjpeg.a)
  file(MAKE_DIRECTORY ${jpeg}/include)
  add_library(dep::jpeg STATIC IMPORTED GLOBAL)
  set_target_properties(dep::jpeg PROPERTIES IMPORTED_LOCATION ${jpeg}/lib/libjpeg.a INTERFACE_INCLUDE_DIRECTORIES ${jpeg}/include)
  add_dependencies(dep::jpeg jpeg_turbo)
else()
  find_package(JPEG REQUIRED)
  add_library(dep::jpeg INTERFACE IMPORTED GLOBAL)
  target_link_libraries(dep::jpeg INTERFACE JPEG::JPEG)
endif()
hexlm_dependency(png MODULE libpng>=1.6.32 TARGET png_static URL ${github}/pnggroup/libpng/archive/refs/tags/v1.6.43.tar.gz
                 OPTIONS PNG_SHARED=OFF PNG_TESTS=OFF PNG_TOOLS=OFF)
hexlm_dependency(webp MODULE libwebp libwebpdemux TARGET webpdemux
                 URL ${github}/webmproject/libwebp/archive/refs/tags/v1.4.0.tar.gz)

# Boost.Beast is only headers, and has no pkg-config module.
find_path(boost_SOURCE_DIR boost/beast.hpp NO_CACHE)
if(NOT boost_SOURCE_DIR)
  FetchContent_Declare(boost URL https://archives.boost.io/release/1.83.0/source/boost_1_83_0.tar.gz SOURCE_SUBDIR boost)
  FetchContent_MakeAvailable(boost)
endif()
add_library(dep::beast INTERFACE IMPORTED GLOBAL)
target_include_directories(dep::beast INTERFACE ${boost_SOURCE_DIR})

if(NOT HEXLM_RUNTIME_ONLY)
  hexlm_dependency(zip MODULE libzip>=1.5 TARGET libzip::zip URL ${github}/nih-at/libzip/archive/refs/tags/v1.10.1.tar.gz
                   OPTIONS BUILD_TOOLS=OFF BUILD_REGRESS=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF)
  # libcurl is never fetched: it has to know the system's certificates.
  find_package(CURL REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
endif()

if(HEXLM_TESTS)
  hexlm_dependency(gtest MODULE gmock_main TARGET GTest::gmock_main
                   URL ${github}/google/googletest/archive/refs/tags/v1.14.0.tar.gz)
endif()
