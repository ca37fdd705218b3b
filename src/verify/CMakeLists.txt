hexlm_layer(verify USES engine compiler)
