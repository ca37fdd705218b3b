hexlm_layer(formats USES base LIBRARIES dep::pcre2)
