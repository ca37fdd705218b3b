hexlm_layer(compiler USES npu)
