hexlm_layer(formats USES base)
