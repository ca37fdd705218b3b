hexlm_layer(quant USES engine)
if(NOT HEXLM_SANITIZE)
  target_compile_options(hexlm_quant PRIVATE ${HEXLM_VECTORIZED})
endif()
