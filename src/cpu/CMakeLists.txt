hexlm_layer(cpu USES backend)

# Slow kernels would slow down every test above them, so they are optimized in every preset.
target_compile_options(hexlm_cpu PRIVATE $<IF:$<BOOL:${HEXLM_SANITIZE}>,-O1,-O3> -fno-math-errno)

# hexlm_kernels(<source> <flag>...) compiles one instruction set's kernels apart from all other code.
function(hexlm_kernels source)
  set_source_files_properties(kernels/${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${ARGN}")
endfunction()

hexlm_kernels(scalar/scalar.cpp -O1)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  hexlm_kernels(avx2/avx2.cpp ${avx2})
endif()
