# A toolchain file that compiles for Android without an NDK, and cannot link: Debian's Clang and libc++, with Bionic's
# headers from HEXLM_BIONIC. The other libraries' headers are those that `tools/setup arm` unpacks.
include(${CMAKE_CURRENT_LIST_DIR}/aarch64.cmake)
unset(CMAKE_CROSSCOMPILING_EMULATOR)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES HEXLM_BIONIC)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_FLAGS_INIT "--target=aarch64-linux-android31 --sysroot=${HEXLM_BIONIC} -D_FORTIFY_SOURCE=2")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -nostdinc++ -isystem /usr/lib/llvm-19/include/c++/v1")
string(APPEND CMAKE_CXX_FLAGS_INIT " -DBOOST_ASIO_HAS_STD_INVOKE_RESULT")  # Debian's Boost is older than this libc++
set(JNI_HEADERS /usr/lib/jvm/default-java/include CACHE PATH "")
