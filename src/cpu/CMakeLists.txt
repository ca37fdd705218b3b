hexlm_layer(cpu USES backend)

# Slow kernels would slow down every test above them, so they are optimized in every preset.
target_compile_options(hexlm_cpu PRIVATE ${HEXLM_VECTORIZED})

# hexlm_kernels(<source> <flag>...) compiles one instruction set's kernels apart from all other code.
function(hexlm_kernels source)
  if(HEXLM_FUZZ)
    list(APPEND ARGN -fno-sanitize=all)  # no fuzz target reaches them, and instrumenting them takes minutes
  endif()
  set_source_files_properties(kernels/${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${ARGN}")
endfunction()

hexlm_kernels(scalar/scalar.cpp -O1)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  hexlm_kernels(avx2/avx2.cpp ${avx2})
  hexlm_kernels(avx_vnni/avx_vnni.cpp ${avx2} -mavxvnni)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  hexlm_kernels(avx512/avx512.cpp ${avx512})
  hexlm_kernels(avx512_vnni/avx512_vnni.cpp ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's first scheduling pass hoists a whole unrolled loop's loads, and then has to spill them.
  set(in_order $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  hexlm_kernels(neon/neon.cpp ${in_order})
  hexlm_kernels(dotprod/dotprod.cpp ${in_order} -march=armv8.2-a+dotprod)
  hexlm_kernels(i8mm/i8mm.cpp ${in_order} -march=armv8.2-a+dotprod+i8mm)
endif()
