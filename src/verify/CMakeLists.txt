hexlm_layer(verify USES quant compiler)
