hexlm_layer(npu USES cpu LIBRARIES ${CMAKE_DL_LIBS})
# The emulator spends its time in loops that only -O3 vectorizes.
if(NOT HEXLM_SANITIZE)
  target_compile_options(hexlm_npu PRIVATE -O3)
endif()
