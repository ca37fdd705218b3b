hexlm_layer(text USES base LIBRARIES dep::pcre2 dep::utf8proc)
