hexlm_layer(graph USES formats)
