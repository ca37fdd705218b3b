hexlm_layer(models USES graph image)
