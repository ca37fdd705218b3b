hexlm_layer(toolchain USES models quant verify)
