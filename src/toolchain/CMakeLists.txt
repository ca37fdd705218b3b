hexlm_layer(toolchain USES models verify)
