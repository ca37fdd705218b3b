hexlm_layer(toolchain USES hub models verify)
