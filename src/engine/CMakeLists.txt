hexlm_layer(engine USES package grammar)
