hexlm_layer(backend USES graph)
