hexlm_test(cpu hexlm_cpu)

# Sanitizers add symbols of their own, and make the simulated kernels slow to compile.
if(HEXLM_SANITIZE)
  return()
endif()

add_test(NAME cpu_linkage COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-linkage ${CMAKE_NM} $<TARGET_OBJECTS:hexlm_cpu>
         COMMAND_EXPAND_LISTS)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_path(SIMDE_INCLUDE_DIR simde/x86/avx512/dpbusd.h)
  if(NOT SIMDE_INCLUDE_DIR)
    message(WARNING "Without SIMDe (libsimde-dev), the VNNI and AVX-512 kernels are tested only if this CPU has them")
    return()
  endif()
  set(kernels ${PROJECT_SOURCE_DIR}/src/cpu/kernels)
  add_library(hexlm_simulated_kernels STATIC ${kernels}/avx_vnni/avx_vnni.cpp ${kernels}/avx512/avx512.cpp
              ${kernels}/avx512_vnni/avx512_vnni.cpp)
  set_target_properties(hexlm_simulated_kernels PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(hexlm_simulated_kernels PRIVATE hexlm_options)
  target_include_directories(hexlm_simulated_kernels SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
  # Optimizing the unrolled, simulated instructions would take minutes.
  target_compile_options(hexlm_simulated_kernels PRIVATE -O0 -g0 -mavx2 -mfma -mf16c -Wno-psabi
                         -include ${CMAKE_CURRENT_SOURCE_DIR}/simulated/intrinsics.hpp)
  foreach(table Avx512Floats Avx512Integers Avx512VnniIntegers AvxVnniIntegers)
    target_compile_definitions(hexlm_simulated_kernels PRIVATE k${table}=kSimulated${table})
  endforeach()
  target_link_libraries(cpu_test PRIVATE hexlm_simulated_kernels)
  target_compile_definitions(cpu_test PRIVATE HEXLM_SIMULATED_KERNELS)
endif()
