hexlm_layer(package USES npu text image)
