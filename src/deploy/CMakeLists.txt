hexlm_layer(deploy USES package LIBRARIES dep::zip)
