# Third-party libraries: the system's copy where there is one, else a pinned release.
include(FetchContent)
if(NOT ANDROID)  # where it would find the host's libraries
  find_package(PkgConfig QUIET)
endif()
find_package(Threads REQUIRED)

# hexlm_dependency(<name> MODULE <pkg-config module> URL <archive> SHA256 <its hash> TARGET <its CMake target>
#                  [SUBDIR <dir>] [OPTIONS k=v...])
# defines the target dep::<name>.
function(hexlm_dependency name)
  cmake_parse_arguments(ARG "" "URL;SHA256;TARGET;SUBDIR" "MODULE;OPTIONS" ${ARGN})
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
  FetchContent_Declare(${name} URL ${ARG_URL} URL_HASH SHA256=${ARG_SHA256} SOURCE_SUBDIR ./${ARG_SUBDIR})
  FetchContent_MakeAvailable(${name})
  target_link_libraries(dep::${name} INTERFACE ${ARG_TARGET})
  set_property(DIRECTORY ${${name}_SOURCE_DIR}/${ARG_SUBDIR} PROPERTY EXCLUDE_FROM_ALL ON)  # nor is it installed
endfunction()

set(github https://github.com)
hexlm_dependency(fmt MODULE fmt>=8 TARGET fmt::fmt URL ${github}/fmtlib/fmt/archive/12.2.0.tar.gz
                 SHA256 8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
hexlm_dependency(json MODULE nlohmann_json>=3.10 TARGET nlohmann_json::nlohmann_json
                 URL ${github}/nlohmann/json/archive/v3.12.0.tar.gz
                 SHA256 4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
hexlm_dependency(xxhash MODULE libxxhash>=0.8 TARGET xxHash::xxhash SUBDIR cmake_unofficial
                 URL ${github}/Cyan4973/xxHash/archive/v0.8.3.tar.gz
                 SHA256 aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80 OPTIONS XXHASH_BUILD_XXHSUM=OFF)
hexlm_dependency(pcre2 MODULE libpcre2-8 TARGET pcre2-8-static
                 URL ${github}/PCRE2Project/pcre2/releases/download/pcre2-10.49/pcre2-10.49.tar.gz
                 SHA256 929f0b20e62879252a15886b06c89f1edef61a363cbd5826fb041080a5e557ae
                 OPTIONS PCRE2_SUPPORT_JIT=ON PCRE2_BUILD_TESTS=OFF PCRE2_BUILD_PCRE2GREP=OFF)
hexlm_dependency(utf8proc MODULE libutf8proc TARGET utf8proc
                 URL ${github}/JuliaStrings/utf8proc/archive/v2.11.3.tar.gz
                 SHA256 abfed50b6d4da51345713661370290f4f4747263ee73dc90356299dfc7990c78)
hexlm_dependency(cli11 MODULE CLI11>=2.1 TARGET CLI11::CLI11
                 URL ${github}/CLIUtils/CLI11/archive/v2.7.2.tar.gz
                 SHA256 46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)

# libjpeg-turbo refuses to be a subfolder of another build.
if(ANDROID)
  include(ExternalProject)
  set(jpeg ${PROJECT_BINARY_DIR}/jpeg)
  ExternalProject_Add(jpeg_turbo URL ${github}/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/3.1.3.tar.gz
                      URL_HASH SHA256=3a13a5ba767dc8264bc40b185e41368a80d5d5f945944d1dbaa4b2fb0099f4e5
                      CMAKE_ARGS --toolchain ${CMAKE_TOOLCHAIN_FILE} -DANDROID_ABI=${ANDROID_ABI}
                                 -DANDROID_PLATFORM=${ANDROID_PLATFORM} -DCMAKE_INSTALL_PREFIX=${jpeg} -DCMAKE_INSTALL_LIBDIR=lib
                                 -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF
                                 -DWITH_TOOLS=OFF -DWITH_TESTS=OFF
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
hexlm_dependency(png MODULE libpng>=1.6.32 TARGET png_static URL ${github}/pnggroup/libpng/archive/refs/tags/v1.6.59.tar.gz
                 SHA256 2540302a1844ad2b2b501977abecfa850f265f97b78f065a712ab4074a89f5b5
                 OPTIONS PNG_SHARED=OFF PNG_TESTS=OFF PNG_TOOLS=OFF)
hexlm_dependency(webp MODULE libwebp libwebpdemux TARGET webpdemux
                 URL https://storage.googleapis.com/downloads.webmproject.org/releases/webp/libwebp-1.6.0.tar.gz
                 SHA256 e4ab7009bf0629fd11982d4c2aa83964cf244cffba7347ecd39019a9e38c4564)

# Boost.Beast is only headers, and has no pkg-config module.
find_path(boost_SOURCE_DIR boost/beast.hpp NO_CACHE)
if(NOT boost_SOURCE_DIR)
  FetchContent_Declare(boost URL https://archives.boost.io/release/1.91.0/source/boost_1_91_0.tar.bz2
                       URL_HASH SHA256=de5e6b0e4913395c6bdfa90537febd9028ea4c0735d2cdb0cd9b45d5f51264f5 SOURCE_SUBDIR boost)
  FetchContent_MakeAvailable(boost)
endif()
add_library(dep::beast INTERFACE IMPORTED GLOBAL)
target_include_directories(dep::beast INTERFACE ${boost_SOURCE_DIR})

if(NOT HEXLM_RUNTIME_ONLY)
  hexlm_dependency(zip MODULE libzip>=1.5 TARGET libzip::zip URL https://libzip.org/download/libzip-1.12.1.tar.gz
                   SHA256 3b66fe92cbc768d8d4d16e1427bfb7399e15d9c2795c2fc482e7b30a6332a422
                   OPTIONS BUILD_TOOLS=OFF BUILD_REGRESS=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF)
  # libcurl is never fetched: it has to know the system's certificates.
  find_package(CURL REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
endif()

if(HEXLM_TESTS)
  hexlm_dependency(gtest MODULE gmock_main TARGET GTest::gmock_main
                   URL ${github}/google/googletest/archive/refs/tags/v1.18.0.tar.gz
                   SHA256 6e3191c1455468b3fc35a417fb565c1c5071aee1b7e7f85e30cf48a98d37d8b5)
endif()
